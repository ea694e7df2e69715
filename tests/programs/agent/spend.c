/* Usage: spend HOW  Uses CPU time where samples are hard to get. Prints the nanoseconds of
 * steady(), and then those of everything. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

static long steady_ns;

KEEP static void steady(long ms)
{
    long start_ns = thread_cpu_ns();
    burn_until(ms, 0);
    steady_ns += thread_cpu_ns() - start_ns;
}

KEEP static void *brief(void *unused)
{
    for (long end_ns = thread_cpu_ns() + 600000; thread_cpu_ns() < end_ns;)
        for (volatile int i = 0; i < 20000; i++) {
        }
    return unused;
}

static void *without_signal(void *unused)
{
    pthread_setname_np(pthread_self(), "deaf");
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(long long){-1}, NULL, 8);
    burn_until(300, 0);
    usleep(400000);
    return unused;
}

static void run_thread(void *(*routine)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, routine, NULL);
    pthread_join(thread, NULL);
}

static long read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

/* The moment of a tick: the coarse clock moves, and the thread is there to see it. */
KEEP static long await_tick(void)
{
    for (;;) {
        long before_ns = read_clock(CLOCK_MONOTONIC);
        long coarse_ns = read_clock(CLOCK_MONOTONIC_COARSE);
        bool has_moved = read_clock(CLOCK_MONOTONIC_COARSE) != coarse_ns;
        if (has_moved && read_clock(CLOCK_MONOTONIC) - before_ns < 100000)
            return before_ns;
    }
}

static long first_tick_ns;

/* Works only in the first two thirds of the time from one tick to the next. */
static void *run_between_ticks(void *unused)
{
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    for (long end_ns = thread_cpu_ns() + 100 * tick.tv_nsec; thread_cpu_ns() < end_ns;) {
        long phase_ns = (read_clock(CLOCK_MONOTONIC) - first_tick_ns) % tick.tv_nsec;
        if (phase_ns > tick.tv_nsec * 2 / 3)
            usleep((tick.tv_nsec - phase_ns + tick.tv_nsec / 10) / 1000);
    }
    return unused;
}

static long used_ns(int who)
{
    struct rusage usage;
    getrusage(who, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000000L +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000L;
}

int main(int argc, char **argv)
{
    const char *how = argc > 1 ? argv[1] : "";
    if (!strcmp(how, "threads")) {
        for (int i = 0; i < 500; i++)
            run_thread(brief);
    } else if (!strcmp(how, "processes")) {
        for (int i = 0; i < 400; i++) {
            if (fork() == 0)
                _exit(brief(NULL) != NULL);
            wait(NULL);
        }
    } else if (!strcmp(how, "vfork")) {
        /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork): work
         * in such a child is what is measured */
        if (vfork() == 0) {
            burn_until(300, 0);
            _exit(0);
        }
        /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
        wait(NULL);
    } else if (!strcmp(how, "killed")) {
        if (fork() == 0) {
            signal(SIGURG, _exit);
            burn_until(300, 0);
            raise(SIGKILL);
        }
        wait(NULL);
    } else if (!strcmp(how, "blocked")) {
        run_thread(without_signal);
    } else if (!strcmp(how, "between-ticks")) {
        first_tick_ns = await_tick();
        run_thread(run_between_ticks);
    } else if (!strcmp(how, "exec")) {
        signal(SIGURG, _exit);
        burn_until(200, 0);
        execv(argv[2], argv + 2);
    } else if (!strcmp(how, "child")) {
        if (fork() == 0)
            execv(argv[2], argv + 2);
        wait(NULL);
    } else if (!strcmp(how, "rename")) {
        pthread_setname_np(pthread_self(), "first");
        burn_until(100, 0);
        pthread_setname_np(pthread_self(), "second");
    }
    steady(100);
    printf("%ld %ld\n", steady_ns, used_ns(RUSAGE_SELF) + used_ns(RUSAGE_CHILDREN));
    return 0;
}
