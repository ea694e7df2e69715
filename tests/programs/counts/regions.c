/* Usage: regions nested|threads|unbalanced|flood.  Each call of `work` costs the same. */
#include <pthread.h>
#include <spoolprof.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long sink;

__attribute__((noinline)) static void work(void)
{
    for (long i = 0; i < 20000; i++)
        sink += i;
}

static void work_in(const char *name)
{
    sp_region_begin(name);
    work();
    sp_region_end();
}

static void nest(void)
{
    work_in("warm-up");
    sp_region_begin("all");
    work();
    sp_resume();
    for (int round = 0; round < 2; round++) {
        sp_region_begin("request");
        work_in("parse\n\xc3\xa9 ");
        work();
        if (fork() == 0) {
            work();
            work_in("child");
            _exit(0);
        }
        wait(NULL);
        sp_region_end();
    }
    sp_pause();
    work();
    sp_region_end();
}

static void *help(void *name)
{
    if (name)
        work_in(name);
    else
        work();
    return NULL;
}

static void run_thread(char *name)
{
    pthread_t thread;
    pthread_create(&thread, NULL, help, name);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    const char *how = argc > 1 ? argv[1] : "";
    if (!strcmp(how, "nested")) {
        nest();
    } else if (!strcmp(how, "threads")) {
        work_in("before");
        sp_region_begin("waits");
        run_thread(NULL);
        sp_region_end();
        run_thread("helps");
        work_in("after");
    } else if (!strcmp(how, "unbalanced")) {
        sp_region_end();
        sp_region_begin("open");
        work();
        execl(argv[0], argv[0], "work", NULL);
    } else if (!strcmp(how, "flood")) {
        for (int i = 0; i < 5001; i++) {
            sp_region_begin("tiny");
            sp_region_end();
        }
    }
    work();
    return 0;
}
