/* The quick start's program: it counts primes in two ways, one of them slow. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    LIMIT = 3000000
};

static bool is_prime(unsigned number)
{
    for (unsigned divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0)
            return false;
    return true;
}

__attribute__((noinline)) static unsigned count_by_division(unsigned limit)
{
    unsigned count = 0;
    for (unsigned number = 2; number < limit; number++)
        count += is_prime(number);
    return count;
}

__attribute__((noinline)) static unsigned count_by_sieve(unsigned limit, bool *composite)
{
    unsigned count = 0;
    for (unsigned number = 2; number < limit; number++) {
        if (composite[number])
            continue;
        count++;
        for (unsigned multiple = 2 * number; multiple < limit; multiple += number)
            composite[multiple] = true;
    }
    return count;
}

int main(void)
{
    bool *composite = calloc(LIMIT, sizeof *composite);
    if (!composite) {
        perror("primes");
        return EXIT_FAILURE;
    }
    printf("%u primes by division, %u by sieve\n", count_by_division(LIMIT),
           count_by_sieve(LIMIT, composite));
    free(composite);
    return EXIT_SUCCESS;
}
