/* Does known work in threads, in a forked child, and on both sides of an exec. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long sink;

__attribute__((noinline)) static void spin(long rounds)
{
    for (long i = 0; i < rounds; i++)
        sink += i;
}

/* The sum after the call keeps it from becoming a jump. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it is a definition */
#define CALLER(name, rounds)                                                                       \
    __attribute__((noinline)) static void *name(void *unused)                                      \
    {                                                                                              \
        spin(rounds);                                                                              \
        sink++;                                                                                    \
        return unused;                                                                             \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
CALLER(in_thread, 100000)
CALLER(in_child, 200000)
CALLER(before_exec, 300000)
CALLER(after_exec, 400000)

static void run_child(void)
{
    if (fork() == 0) {
        in_child(NULL);
        _exit(0);
    }
    wait(NULL);
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        after_exec(NULL);
        run_child();
        puts("done");
        return 7;
    }
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    run_child();
    before_exec(NULL);
    execl(argv[0], argv[0], "again", NULL);
    return 1;
}
