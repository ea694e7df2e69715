/* Programs for sp-rec to record: service MODE [NUMBER]. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

static long cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

KEEP static void burn(long ms)
{
    for (long end = cpu_us() + ms * 1000; cpu_us() < end;)
        for (volatile int i = 0; i < 30000; i++)
            continue;
}

static pthread_t start(void *(*function)(void *), long argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, (void *)argument))
        abort();
    return thread;
}

/* Says that it is ready, and waits for a line. */
KEEP static void await_order(void)
{
    char byte;
    if (write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, &byte, 1) < 0)
        abort();
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

KEEP static void *wait_for_mutex(void *unused)
{
    pthread_setname_np(pthread_self(), "locker");
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    return unused;
}

KEEP static void *take_naps(void *unused)
{
    pthread_setname_np(pthread_self(), "napper");
    for (int i = 0; i < 1000; i++)
        usleep(150);
    burn(50);
    return unused;
}

KEEP static void *wait_for_ever(void *unused)
{
    pthread_setname_np(pthread_self(), "sleeper");
    while (pause())
        continue;
    return unused;
}

static void waits(void)
{
    start(wait_for_ever, 0);
    pthread_mutex_lock(&mutex);
    pthread_t locker = start(wait_for_mutex, 0), napper = start(take_naps, 0);
    usleep(900000);
    pthread_mutex_unlock(&mutex);
    pthread_join(locker, NULL);
    pthread_join(napper, NULL);
}

static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;

/* Each creates the next, so that there is always a thread that an attach has not yet seen. */
KEEP static void *link_of_chain(void *left)
{
    pthread_t next = 0;
    if (left) {
        usleep(500);
        next = start(link_of_chain, (long)left - 1);
    }
    pthread_rwlock_rdlock(&gate);
    burn(4);
    if (next)
        pthread_join(next, NULL);
    return NULL;
}

static void chain(long threads)
{
    pthread_rwlock_wrlock(&gate);
    pthread_t first = start(link_of_chain, threads - 1);
    await_order();
    pthread_rwlock_unlock(&gate);
    pthread_join(first, NULL);
}

KEEP static void *old_thread(void *unused)
{
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    burn(60);
    return unused;
}

KEEP static void *new_thread(void *ms)
{
    burn((long)ms);
    return NULL;
}

KEEP static void old_child(int gate_fd)
{
    char byte;
    if (read(gate_fd, &byte, 1) >= 0)
        burn(60);
    _exit(0);
}

KEEP static void new_child(void)
{
    burn(60);
    _exit(0);
}

static void family(void)
{
    int gate_fds[2];
    if (pipe(gate_fds))
        abort();
    if (!fork())
        close(gate_fds[1]), old_child(gate_fds[0]);
    pthread_mutex_lock(&mutex);
    pthread_t thread = start(old_thread, 0);
    await_order();
    close(gate_fds[1]);
    pthread_mutex_unlock(&mutex);
    pthread_join(start(new_thread, 60), NULL);
    pthread_join(thread, NULL);
    if (!fork())
        new_child();
    while (wait(NULL) > 0)
        continue;
    for (int i = 0; i < 200; i++)
        pthread_join(start(new_thread, 0), NULL);
    await_order();
}

/* A stack that neither repeats nor compresses. */
KEEP static void noise(long ms)
{
    volatile unsigned long words[4096];
    unsigned long state = 1;
    for (long end = cpu_us() + ms * 1000; cpu_us() < end;)
        for (int i = 0; i < 8 * 4096; i++)
            words[i % 4096] = state = state * 6364136223846793005UL + 1442695040888963407UL;
    (void)words[0];
}

KEEP static void after_flood(void)
{
    burn(100);
    NO_TAIL_CALL();
}

/* More mappings than a ring holds, and then another program. */
static void flood(const char *program)
{
    await_order();
    void *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 30000; i++)
        page =
            mmap(page, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    execl(program, program, "after-flood", NULL);
}

int main(int argc, char **argv)
{
    const char *mode = argv[1];
    long number = argc > 2 ? atol(argv[2]) : 0;
    if (!strcmp(mode, "burn"))
        burn(number);
    else if (!strcmp(mode, "burn-on-order"))
        await_order(), burn(number), await_order();
    else if (!strcmp(mode, "noise"))
        noise(number), await_order();
    else if (!strcmp(mode, "waits"))
        waits();
    else if (!strcmp(mode, "chain"))
        chain(number);
    else if (!strcmp(mode, "family"))
        family();
    else if (!strcmp(mode, "flood"))
        flood(argv[2]);
    else if (!strcmp(mode, "after-flood"))
        await_order(), after_flood();
    else
        return 2;
    return 0;
}
