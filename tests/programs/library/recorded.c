/* Records itself twice, to first.bin and second.bin, and checks that nothing else can tell. Its
 * arguments are the options. It says on standard error what is wrong. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <spoolprof/record.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../agent/burn.h"

#define CHECK(condition) check(condition, #condition)

static char *error;
static sem_t may_work;
static volatile sig_atomic_t child_signals;

static void check(int holds, const char *condition)
{
    if (holds)
        return;
    fprintf(stderr, "not so: %s; %s\n", condition, error ? error : "no error");
    exit(1);
}

static void count_signal(int number)
{
    (void)number;
    child_signals++;
}

KEEP static void unrecorded(void)
{
    burn(30);
}

KEEP static void in_first(void)
{
    burn(101);
}

KEEP static void in_second(void)
{
    burn(102);
}

KEEP static void *in_new_thread(void *unused)
{
    burn(103);
    return unused;
}

KEEP static void *in_old_thread(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    unrecorded();
    while (sem_wait(&may_work) != 0)
        continue;
    burn(104);
    return unused;
}

static void append_lines(char *state, const char *path, const char *word)
{
    FILE *file = fopen(path, "r");
    char line[512];
    while (file && fgets(line, sizeof line, file))
        if (strstr(line, word))
            strncat(state, line, 100);
    if (file)
        fclose(file);
}

/* The descriptors, handlers, timers and shared memory. */
static void describe_process(char *state)
{
    *state = '\0';
    DIR *descriptors = opendir("/proc/self/fd");
    for (const struct dirent *entry; descriptors && (entry = readdir(descriptors));)
        strncat(state, entry->d_name, 8);
    if (descriptors)
        closedir(descriptors);
    append_lines(state, "/proc/self/status", "SigCgt");
    append_lines(state, "/proc/self/status", "SigBlk");
    append_lines(state, "/proc/self/timers", "ID");
    append_lines(state, "/proc/self/maps", "SYSV");
}

int main(int argc, char **argv)
{
    (void)argc;
    const char *const *options = (const char *const *)argv + 1;
    static char before[4096], after[4096];
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    signal(SIGCHLD, count_signal);
    sem_init(&may_work, 0, 0);
    pthread_t old_thread, new_thread;
    pthread_create(&old_thread, NULL, in_old_thread, NULL);
    unrecorded();
    describe_process(before);

    int ends[2];
    CHECK(pipe(ends) == 0);
    CHECK(!sp_recording_start("no/such/directory", NULL, &error) && strstr(error, "No such file"));
    struct sp_recording *recording = sp_recording_start("first.bin", options, &error);
    CHECK(recording && !error);
    CHECK(!sp_recording_start("other.bin", options, &error) && strstr(error, "already running"));
    CHECK(wait(NULL) == -1 && errno == ECHILD);
    /* Nobody else holds the pipe open. */
    close(ends[1]);
    CHECK(poll(&(struct pollfd){.fd = ends[0]}, 1, 0) == 1);
    close(ends[0]);

    sem_post(&may_work);
    pthread_create(&new_thread, NULL, in_new_thread, NULL);
    /* glibc has every thread carry this out, by a signal. */
    CHECK(setgid(getgid()) == 0);
    in_first();
    pthread_join(old_thread, NULL);
    pthread_join(new_thread, NULL);
    CHECK(sp_recording_stop(recording, &error) == 0);
    CHECK(sp_recording_stop(recording, NULL) == -1);

    describe_process(after);
    CHECK(strcmp(before, after) == 0);
    CHECK(waitpid(-1, NULL, __WALL | WNOHANG) == -1 && errno == ECHILD && child_signals == 0);
    unrecorded();

    recording = sp_recording_start("second.bin", options, &error);
    CHECK(recording != NULL);
    pid_t child = fork();
    if (child == 0)
        exit(sp_recording_stop(recording, NULL) == -1 ? 0 : 1);
    int status;
    CHECK(wait(&status) == child && status == 0);
    in_second();
    /* exit stops it. */
    return 0;
}
