#include "recorder/agent/calls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>

#include "formats/base/macros.h"
#include "recorder/agent/filter.h"

#define NUMBER_CALL(name, number) number,
static const uint16_t numbers[SP_CALL_COUNT] = {SP_CALLS(NUMBER_CALL)};

#define ANY SP_ANY_ARGUMENT

/* Every form in which these calls are made. The others may have any arguments. */
static const struct {
    uint8_t call;
    int32_t arguments[SP_KNOWN_ARGUMENTS];
} forms[] = {
    {SP_CALL_clock_gettime, {CLOCK_MONOTONIC, ANY, ANY, ANY}},
    {SP_CALL_clock_gettime, {CLOCK_THREAD_CPUTIME_ID, ANY, ANY, ANY}},
    {SP_CALL_clock_gettime, {CLOCK_PROCESS_CPUTIME_ID, ANY, ANY, ANY}},
    {SP_CALL_futex, {ANY, FUTEX_WAIT, ANY, ANY}},
    {SP_CALL_futex, {ANY, FUTEX_WAKE, ANY, ANY}},
    {SP_CALL_getrusage, {RUSAGE_CHILDREN, ANY, ANY, ANY}},
    {SP_CALL_getrusage, {RUSAGE_THREAD, ANY, ANY, ANY}},
    {SP_CALL_madvise, {ANY, ANY, MADV_DONTDUMP, ANY}},
    {SP_CALL_madvise, {ANY, ANY, MADV_WIPEONFORK, ANY}},
    {SP_CALL_mmap, {0, ANY, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK}},
    {SP_CALL_mprotect, {ANY, ANY, PROT_READ | PROT_WRITE, ANY}},
    {SP_CALL_openat, {AT_FDCWD, ANY, O_RDONLY | O_CLOEXEC, ANY}},
    {SP_CALL_openat, {AT_FDCWD, ANY, O_RDONLY | O_CLOEXEC | O_NONBLOCK, ANY}},
    {SP_CALL_prctl, {PR_GET_NAME, ANY, ANY, ANY}},
    {SP_CALL_prlimit64, {0, ANY, 0, ANY}},
    {SP_CALL_shmat, {ANY, 0, 0, ANY}},
};

static uint64_t forbidden;
static unsigned calls_under_way;

static bool allows(const struct sock_fprog *filter, enum sp_call call)
{
    static const int32_t unknown[SP_KNOWN_ARGUMENTS] = {ANY, ANY, ANY, ANY};
    bool has_forms = false;
    for (size_t i = 0; i < SP_COUNT_OF(forms); i++) {
        if (forms[i].call != call)
            continue;
        has_forms = true;
        if (!sp_filter_allows(filter, numbers[call], forms[i].arguments))
            return false;
    }
    return has_forms || sp_filter_allows(filter, numbers[call], unknown);
}

uint64_t sp_calls_forbidden_by(const struct sock_fprog *filter)
{
    uint64_t calls = 0;
    for (enum sp_call call = 0; call < SP_CALL_COUNT; call++)
        if (!allows(filter, call))
            calls |= UINT64_C(1) << call;
    return calls;
}

bool sp_await_zero(const unsigned *count)
{
    enum {
        MOST_NAPS = 500
    };
    const struct timespec nap = {.tv_nsec = 1000000};
    for (unsigned naps = 0; __atomic_load_n(count, __ATOMIC_SEQ_CST); naps++) {
        if (naps == MOST_NAPS)
            return false;
        sp_syscall(nanosleep, &nap);
    }
    return true;
}

void sp_forbid_calls(uint64_t calls)
{
    /* The new filter is not in force yet, so the wait itself may still sleep. */
    __atomic_fetch_or(&forbidden, calls & ~SP_CALL(nanosleep), __ATOMIC_SEQ_CST);
    sp_await_zero(&calls_under_way);
    __atomic_fetch_or(&forbidden, calls, __ATOMIC_SEQ_CST);
}

uint64_t sp_forbidden_calls(void)
{
    return __atomic_load_n(&forbidden, __ATOMIC_SEQ_CST);
}

void sp_calls_follow_fork(void)
{
    calls_under_way = 0;
}

long sp_make_call(enum sp_call call, const long arguments[static 6])
{
    long result = -EPERM;
    __atomic_fetch_add(&calls_under_way, 1, __ATOMIC_SEQ_CST);
    if (sp_may_call(UINT64_C(1) << call))
        result = sp_system_call(numbers[call], arguments[0], arguments[1], arguments[2],
                                arguments[3], arguments[4], arguments[5]);
    __atomic_fetch_sub(&calls_under_way, 1, __ATOMIC_SEQ_CST);
    return result;
}

/* The pair counts as one call under way, so that no filter comes between the two. */
bool sp_block_signals(uint64_t *earlier)
{
    static const uint64_t all = UINT64_MAX;
    __atomic_fetch_add(&calls_under_way, 1, __ATOMIC_SEQ_CST);
    if (sp_may_call(SP_CALL(rt_sigprocmask)) &&
        sp_system_call(SYS_rt_sigprocmask, SIG_BLOCK, (long)&all, (long)earlier, sizeof all, 0,
                       0) == 0)
        return true;
    __atomic_fetch_sub(&calls_under_way, 1, __ATOMIC_SEQ_CST);
    return false;
}

void sp_restore_signals(uint64_t earlier)
{
    sp_system_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&earlier, 0, sizeof earlier, 0, 0);
    __atomic_fetch_sub(&calls_under_way, 1, __ATOMIC_SEQ_CST);
}
