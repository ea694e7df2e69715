/* Never reads its arguments or environment, and needs no libc, so that it builds for 32 bits too.
 * It spins at the very top of its stack, and so does a child that it forks. */
#if defined(__x86_64__)
#define SYSCALL "syscall"
#define FORK 57
#define EXIT 60
#elif defined(__i386__)
#define SYSCALL "int $0x80"
#define FORK 2
#define EXIT 1
#endif

__attribute__((noreturn, force_align_arg_pointer)) void _start(void)
{
    long number = FORK;
    __asm__ volatile(SYSCALL : "+a"(number) : : "ecx", "memory");
    for (unsigned i = 0; i < 40000000; i++)
        __asm__ volatile("" : "+r"(i));
    for (;;)
        __asm__ volatile(SYSCALL : : "a"(EXIT), "b"(0), "D"(0));
}
