/* careless pthread_exit|wait|closefrom [OPTION]...: does that while it records itself to raw.bin.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <spoolprof/record.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    FIRST_FILE = STDERR_FILENO + 1,
    FILES = 4
};

int main(int argc, char **argv)
{
    (void)argc;
    struct sp_recording *recording =
        sp_recording_start("raw.bin", (const char *const *)argv + 2, NULL);
    if (!recording)
        return 1;
    if (strcmp(argv[1], "pthread_exit") == 0)
        pthread_exit(NULL);
    if (strcmp(argv[1], "wait") == 0) {
        puts("started");
        fflush(stdout);
        getchar();
        return sp_recording_stop(recording, NULL) == 0 ? 0 : 1;
    }

    closefrom(FIRST_FILE);
    for (int i = 0; i < FILES; i++)
        open("/dev/null", O_RDONLY);
    usleep(30000);
    char *error;
    if (sp_recording_stop(recording, &error) != 0)
        puts(error);
    for (int i = 0; i < FILES; i++)
        if (close(FIRST_FILE + i) != 0)
            return 1;
    return 0;
}
