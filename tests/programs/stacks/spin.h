/* Burns about a third of a second of CPU in the calling function, without calls. */
#define KEEP __attribute__((noinline))
#define BARRIER() __asm__ volatile("" ::: "memory")
#define SPIN_FOR(rounds)                                                                           \
    for (unsigned long i_ = 0, x_ = 1; i_ < (rounds); i_++) {                                      \
        x_ = x_ * 6364136223846793005UL + 1;                                                       \
        __asm__ volatile("" : "+r"(x_));                                                           \
    }
#define SPIN() SPIN_FOR(250000000UL)
