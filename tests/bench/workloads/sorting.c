/* Spends a second of CPU time in the C library, on a thread of its own. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    COUNT = 5000,
    LENGTH = 32
};

static int compare(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void *sort_numbers(void *unused)
{
    static char *texts[COUNT];
    double number = 1;
    while (clock() < CLOCKS_PER_SEC) {
        for (int i = 0; i < COUNT; i++) {
            texts[i] = malloc(LENGTH);
            if (!texts[i])
                abort();
            snprintf(texts[i], LENGTH, "%d.%g", i * 7919 % COUNT, number);
            number = strtod(texts[i], NULL);
        }
        qsort(texts, COUNT, sizeof *texts, compare);
        for (int i = 0; i < COUNT; i++)
            free(texts[i]);
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, sort_numbers, NULL) || pthread_join(thread, NULL);
}
