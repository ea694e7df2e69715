/* Usage: marks nested|unbalanced|paused|flood.  Valid as C and as C++. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "burn.h"
#include "spoolprof.h"

static void *volatile block;

KEEP static void warm_up(void)
{
    block = malloc(111);
    burn(60);
}

KEEP static void parse(void)
{
    block = malloc(222);
    burn(20);
}

KEEP static void render(void)
{
    burn(20);
}

static void *serve(void *unused)
{
    int i;
    for (i = 0; i < 3; i++) {
        char name[] = "parse";
        sp_region_begin("request");
        sp_region_begin(name);
        name[0] = 'X';
        parse();
        sp_region_end();
        render();
        sp_region_end();
    }
    return unused;
}

int main(int argc, char **argv)
{
    const char *how = argc > 1 ? argv[1] : "";
    pthread_t thread;
    int i;
    if (!strcmp(how, "nested")) {
        pthread_create(&thread, NULL, serve, NULL);
        serve(NULL);
        pthread_join(thread, NULL);
    } else if (!strcmp(how, "unbalanced")) {
        sp_region_end();
        sp_region_begin("open");
    } else if (!strcmp(how, "paused")) {
        sp_region_begin("all");
        sp_region_begin("warm-up");
        warm_up();
        sp_region_end();
        sp_resume();
        serve(NULL);
        sp_region_end();
        sp_pause();
        warm_up();
    } else if (!strcmp(how, "flood")) {
        for (i = 0; i < 50000; i++) {
            sp_region_begin("tiny");
            sp_region_end();
        }
    }
    puts("done");
    return 0;
}
