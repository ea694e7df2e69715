// Usage: stress LIBRARY ROUNDS.  Does, from several threads, all that deadlocks profilers which
// unwind in a signal handler. Its output is always the same.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <execinfo.h>
#include <stdexcept>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

static std::atomic<long> allocated, loaded, caught, traced, forked;

static void allocate(int round)
{
    for (int i = 1; i <= 20; i++) {
        size_t size = (round * 7919 + i * 104729) % 20000 + 1;
        char *block = static_cast<char *>(std::realloc(std::malloc(size), 2 * size));
        std::memset(block, 1, size);
        allocated += block[size - 1];
        std::free(block);
    }
}

static void run(const char *library, int rounds)
{
    for (int round = 0; round < rounds; round++) {
        allocate(round);
        if (void *handle = dlopen(library, RTLD_NOW))
            loaded += dlclose(handle) == 0;
        try {
            throw std::runtime_error("thrown");
        } catch (const std::exception &) {
            caught++;
        }
        void *frames[64];
        traced += backtrace(frames, 64);
        if (round % 10)
            continue;
        pid_t child = fork();
        if (child == 0) {
            allocate(round);
            _exit(7);
        }
        int status = 0;
        forked += waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7;
    }
}

int main(int, char **argv)
{
    std::vector<std::thread> threads;
    threads.reserve(4);
    for (int i = 0; i < 4; i++)
        threads.emplace_back(run, argv[1], std::atoi(argv[2]));
    for (auto &thread : threads)
        thread.join();
    std::printf("%ld %ld %ld %ld %ld\n", +allocated, +loaded, +caught, +traced, +forked);
}
