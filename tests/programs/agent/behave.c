/* Usage: behave HOW [ARGUMENT]...  Does one thing that a profiler's agent may trip over. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "burn.h"

KEEP static void work(long ms)
{
    errno = EDOM;
    burn(ms);
    if (errno != EDOM)
        abort();
}

static void *named_worker(void *name)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_NAME, name);
    work(400);
    printf("%s %ld\n", (char *)name, thread_cpu_ns());
    return NULL;
}

static void run_two_threads(void)
{
    pthread_t left, right;
    pthread_create(&left, NULL, named_worker, "left");
    pthread_create(&right, NULL, named_worker, "right");
    pthread_join(left, NULL);
    pthread_join(right, NULL);
}

static volatile sig_atomic_t signals_caught;

static void count_signal(int number)
{
    signals_caught += number != 0;
}

static void set_all_handlers(void (*handler)(int))
{
    for (int number = 1; number < NSIG; number++)
        signal(number, handler);
}

static void wait_for_a_line(void)
{
    puts("waiting");
    fflush(stdout);
    getchar();
}

static void coroutine(void)
{
    work(60);
    NO_TAIL_CALL();
}

/* Its stack ends just below a page that cannot be read. */
static void run_coroutine(void)
{
    enum {
        SIZE = 65536
    };
    static ucontext_t home, away;
    char *stack = mmap(NULL, 2 * SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack, SIZE, PROT_READ | PROT_WRITE);
#ifdef __GLIBC__
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = SIZE};
    away.uc_link = &home;
    makecontext(&away, coroutine, 0);
    swapcontext(&home, &away);
#endif
}

/* What lies below it cannot be written, so an overflow is fatal. */
static void set_signal_stack(size_t size)
{
    enum {
        GUARD = 65536
    };
    char *guard = mmap(NULL, 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(guard + GUARD, GUARD, PROT_READ | PROT_WRITE);
    sigaltstack(&(stack_t){.ss_sp = guard + GUARD, .ss_size = size}, NULL);
}

static char *signal_stack_low;

/* Leaves too little of the stack for any signal frame. */
static void fill_signal_stack(int number)
{
    volatile char filler[(char *)__builtin_frame_address(0) - signal_stack_low - 768];
    filler[0] = (char)number;
    burn(30);
    (void)filler[0];
}

static void handle_on_a_full_stack(bool is_handler_first)
{
    const struct sigaction action = {.sa_handler = fill_signal_stack, .sa_flags = SA_ONSTACK};
    stack_t stack;
    if (is_handler_first)
        sigaction(SIGUSR1, &action, NULL);
    set_signal_stack(16384);
    if (!is_handler_first)
        sigaction(SIGUSR1, &action, NULL);
    sigaltstack(NULL, &stack);
    signal_stack_low = stack.ss_sp;
    burn(1); /* lazy binding would need room too */
    raise(SIGUSR1);
}

static void wait_for_urgent_signal(void)
{
    sigset_t urgent;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    sigprocmask(SIG_BLOCK, &urgent, NULL);
    kill(getpid(), SIGURG);
    if (sigtimedwait(&urgent, NULL, &(struct timespec){0}) != SIGURG)
        abort();
}

static void spawn_without_environment(char **command)
{
    pid_t child;
    if (posix_spawn(&child, command[0], NULL, NULL, command, (char *[]){NULL}) != 0)
        abort();
    waitpid(child, NULL, 0);
}

int main(int argc, char **argv)
{
    const char *how = argc > 1 ? argv[1] : "";
    if (!strcmp(how, "threads")) {
        run_two_threads();
        return 0;
    } else if (!strcmp(how, "close")) {
        int output = open("/dev/null", O_RDONLY);
        for (int fd = 0; fd <= output + 1000; fd++)
            close(fd);
    } else if (!strcmp(how, "take-signals")) {
        set_all_handlers(count_signal);
    } else if (!strcmp(how, "reset-signals")) {
        set_all_handlers(SIG_DFL);
    } else if (!strcmp(how, "block-by-system-call")) {
        syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(long long){-1}, NULL, 8);
        work(100);
    } else if (!strcmp(how, "wait-for-signal")) {
        wait_for_urgent_signal();
    } else if (!strcmp(how, "tiny-signal-stack")) {
        set_signal_stack(2048);
    } else if (!strcmp(how, "handler-then-stack") || !strcmp(how, "stack-then-handler")) {
        handle_on_a_full_stack(how[0] == 'h');
    } else if (!strcmp(how, "coroutine")) {
        run_coroutine();
    } else if (!strcmp(how, "spawn")) {
        spawn_without_environment(argv + 2);
        return 0;
    } else if (!strcmp(how, "load")) {
        for (int i = 2; i < argc; i++)
            dlclose(dlopen(argv[i], RTLD_NOW));
        return 0;
    } else if (!strcmp(how, "outlast")) {
        wait_for_a_line();
        for (int i = 0; i < 100000; i++)
            free(strdup(how));
        work(atoi(argv[2]));
        return system("env -i /bin/echo survived");
    }
    work(60);
    printf("done, %d signals\n", signals_caught);
    fflush(stdout);
    if (!strcmp(how, "die"))
        raise(SIGKILL);
    return 0;
}
