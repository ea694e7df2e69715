/* Runs code as .NET does: from a memfd that it writes through a second mapping, and from a PE file.
 * With an argument it writes a perf map. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096

#ifdef __x86_64__
/* push %rbp; mov %rsp,%rbp; call *%rsi; pop %rbp; ret */
static const unsigned char call_on[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
/* 1: dec %rdi; jnz 1b; ret */
static const unsigned char count_down[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#else
static const unsigned call_on[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
static const unsigned count_down[] = {0xa9bf7bfd, 0x910003fd, 0xf1000400,
                                      0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#endif

int main(int argc, char **argv)
{
    (void)argv;
    int memfd = memfd_create("doublemapper", 0);
    int library = open("System.Linq.dll", O_RDWR | O_CREAT, 0600);
    if (ftruncate(memfd, PAGE) != 0 || write(library, "MZ", 2) != 2 ||
        pwrite(library, count_down, sizeof count_down, PAGE) < 0)
        return 2;
    memcpy(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, memfd, 0), call_on, sizeof call_on);
    void *generated = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, memfd, 0);
    void *precompiled = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, library, PAGE);

    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = argc > 1 ? fopen(path, "w") : NULL;
    if (map) {
        fprintf(map, "%p 40 void [app] Shop::Serve()[OptimizedTier1]\n", generated);
        fprintf(map, "%p 40 int32 [System.Linq] Enumerable::Count()[PreJIT]\n", precompiled);
        fclose(map);
    }
    ((void (*)(long, void *))generated)(400000000, precompiled);
    return 0;
}
