/* A tiny JIT: copies a loop to anonymous memory, and runs it. With "write", it names the loop in a
 * perf map; with "link", it only points that map's name at the file in argv[2]. It prints the
 * map's path. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define ADDRESS 0x200000000

#if defined(__x86_64__)
static const unsigned char count_down[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#else
static const unsigned count_down[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#endif

int main(int argc, char **argv)
{
    char path[64];
    snprintf(path, sizeof path, P_tmpdir "/perf-%d.map", getpid());
    puts(path);
    char *code = mmap((void *)ADDRESS, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    memcpy(code, count_down, sizeof count_down);
    __builtin___clear_cache(code, code + sizeof count_down);
    if (argc > 1) {
        FILE *map = fopen(argc > 2 ? argv[2] : path, "w");
        if (!map || fprintf(map, "%lx 100 generated\n", ADDRESS) < 0 || fclose(map) ||
            (argc > 2 && symlink(argv[2], path)))
            return 1;
    }
    fflush(stdout);
    while (clock() < CLOCKS_PER_SEC / 12)
        ((void (*)(long))code)(2000000);
    /* Until the test closes stdin. */
    getchar();
    return 0;
}
