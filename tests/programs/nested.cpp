// Recursion through inlined functions and a library's callbacks, which gives many distinct stacks.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

static unsigned long descend(unsigned long seed, int depth);

static inline __attribute__((always_inline)) unsigned long branch(unsigned long seed, int depth)
{
    return seed % 3 ? descend(seed * 7 + 1, depth - 1) + 1 : descend(seed / 3, depth - 1) * 3;
}

__attribute__((noinline)) static unsigned long descend(unsigned long seed, int depth)
{
    if (depth > 0)
        return branch(seed, depth) ^ seed;
    unsigned long values[64];
    for (unsigned long &value : values)
        value = seed = seed * 6364136223846793005UL + 1;
    std::sort(values, values + 64);
    return values[0];
}

int main()
{
    unsigned long sum = 0;
    for (unsigned long seed = 0; seed < 60000; seed++)
        sum += descend(seed, static_cast<int>(seed % 9));
    std::printf("%lu\n", sum);
    return EXIT_SUCCESS;
}
