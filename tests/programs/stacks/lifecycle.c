#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
void outer(void);
static void *worker(void *unused)
{
    outer();
    __asm__ volatile("");
    return unused;
}
int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc > 2 && !strcmp(argv[1], "exec")) {
        outer();
        execv(argv[2], argv + 2);
    } else if (!strcmp(argv[1], "fork")) {
        if (fork() == 0)
            outer();
        wait(NULL);
    } else if (!strcmp(argv[1], "leader-exits")) {
        pthread_create(&thread, NULL, worker, NULL);
        pthread_exit(NULL);
    }
    return 0;
}
