/* The symbols that rustc gives two closures of one function: only their hashes differ. */
#define CLOSURE(hash) __asm__("_ZN1r4main28_$u7b$$u7b$closure$u7d$$u7d$17h" hash "E")

int add(int x) CLOSURE("6c16edbee7ff6b49");
int scale(int x) CLOSURE("9cf2bda18a4232f3");

int add(int x)
{
    return x + 40;
}

int scale(int x)
{
    return x * 50;
}

int main(void)
{
    return 0;
}
