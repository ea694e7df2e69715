// Usage: allocate exact|mixed|peak.  Allocations whose number, size and fate are known.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <new>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#include "burn.h"

static void *seen(void *block)
{
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

#define CASE(name, ...)                                                                            \
    extern "C" KEEP void name()                                                                    \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
        NO_TAIL_CALL();                                                                            \
    }

struct alignas(256) Aligned {
    char bytes[512];
};

static void *handed_over;
static volatile size_t too_much = SIZE_MAX / 2;

CASE(many, for (int i = 0; i < 20000; i++) free(seen(malloc(24))))
CASE(leak, seen(malloc(1001)))
CASE(zeroed, free(seen(calloc(10, 33))))
CASE(grown, seen(realloc(seen(realloc(seen(malloc(10)), 20)), 300000)))
CASE(not_grown, seen(realloc(seen(malloc(77)), too_much)))
CASE(arrayed, free(seen(reallocarray(nullptr, 7, 9))))
CASE(aligned, void *block; if (!posix_memalign(&block, 64, 100)) free(seen(block));
     free(seen(aligned_alloc(64, 128))); free(seen(memalign(64, 200))); free(seen(valloc(300))))
// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): the leaks are what is measured
CASE(with_new, delete static_cast<long *>(seen(new long));
     delete[] static_cast<char *>(seen(new char[50]));
     delete static_cast<Aligned *>(seen(new Aligned)); seen(new (std::nothrow) int))
CASE(
    refused, try { seen(new char[too_much]); } catch (const std::bad_alloc &) { seen(malloc(5)); })
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)
CASE(for_another_thread, handed_over = malloc(4321))
CASE(in_child, seen(malloc(606)))
CASE(before_main, seen(malloc(99)))

static int early = (before_main(), 0);

static void exact()
{
    many(), leak(), zeroed(), grown(), not_grown(), arrayed(), aligned(), with_new(), refused();
    for_another_thread();
    std::thread(free, handed_over).join();
    if (fork() == 0) {
        in_child();
        _exit(0);
    }
    wait(nullptr);
}

// A third of a gibibyte each.
static void churn(size_t size)
{
    for (size_t total = 0; total < (1 << 30) / 3; total += size)
        free(seen(malloc(size)));
}
CASE(small_blocks, churn(96))
CASE(medium_blocks, churn(70000))
CASE(large_blocks, churn(1 << 20))

CASE(kept, seen(malloc(1000000)))
CASE(at_peak, free(seen(malloc(5000000))))
CASE(passing, for (int i = 0; i < 10; i++) free(seen(malloc(2000000))))

int main(int, char **argv)
{
    if (!strcmp(argv[1], "exact"))
        exact();
    else if (!strcmp(argv[1], "mixed"))
        small_blocks(), medium_blocks(), large_blocks();
    else
        kept(), at_peak(), passing();
    return early;
}
