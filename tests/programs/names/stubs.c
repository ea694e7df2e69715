/* Calls through the PLT. It needs no libc, so it links for any architecture. */
int first_import(void), second_import(void), also_by_address(void);

void *address(void)
{
    return (void *)also_by_address;
}

int caller(void)
{
    return first_import() + second_import() + also_by_address();
}

__attribute__((used)) static int variant_one(void)
{
    return 1;
}

__attribute__((used)) static int variant_two(void)
{
    return 2;
}

static volatile int wants_two;

__attribute__((used)) static int (*choose(void))(void)
{
    return wants_two ? variant_two : variant_one;
}
int chosen(void) __attribute__((ifunc("choose")));
