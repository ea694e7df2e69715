/* Only `measured` runs between sp_resume and sp_pause, in this thread and in another. */
#include <pthread.h>
#include <spoolprof.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long sink;
static pthread_barrier_t barrier;

__attribute__((noinline)) static void measured(void)
{
    for (long i = 0; i < 100000; i++)
        sink += i;
}

__attribute__((noinline)) static void set_up(void)
{
    for (long i = 0; i < 100000; i++)
        sink -= i;
}

static void *help(void *unused)
{
    set_up();
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    measured();
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&thread, NULL, help, NULL);
    set_up();
    pthread_barrier_wait(&barrier);
    for (int round = 0; round < 2; round++) {
        sp_resume();
        sp_resume();
        measured();
        if (round == 0) {
            pthread_barrier_wait(&barrier);
            pthread_join(thread, NULL);
        }
        sp_pause();
        set_up();
    }
    if (fork() == 0)
        _exit(0);
    wait(NULL);
    return 0;
}
