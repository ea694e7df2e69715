#define KEEP __attribute__((noinline))

extern volatile int sink;

/* Inlined in both files, and out of line in both too. */
static inline int from_header(int x)
{
    sink = x;
    return sink * 3; /* line of from_header */
}

int second_file(int x);
