/* The compiler makes the IFUNC, and clang gives it a name of its own. */
volatile int sink;

__attribute__((target_clones("avx2", "default"))) int scaled(int x)
{
    return sink * x;
}

int main(void)
{
    return scaled(sink);
}
