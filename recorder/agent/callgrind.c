#include "recorder/agent/callgrind.h"

#include "formats/spool/callgrind_marks.h"
#include "recorder/agent/agent.h"

#define SPOOLPROF_DISABLE
#include "recorder/include/spoolprof.h"

/* glibc has it since 2.32. */
extern char __libc_single_threaded __attribute__((weak));

static bool has_regions, has_pauses;
static uint64_t mark_count;
static long pid_past_limit;

/* Callgrind's client requests. */
enum {
    DUMP_COUNTS = 'C' << 24 | 'T' << 16,
    DUMP_LABELLED_COUNTS = DUMP_COUNTS + 3,
    START_COUNTING = DUMP_COUNTS + 4,
    STOP_COUNTING = DUMP_COUNTS + 5,
};

/* Valgrind knows these instructions, which do nothing on a real processor. */
__attribute__((always_inline)) static inline void ask_valgrind(uint64_t request, const char *text)
{
    const uint64_t words[6] = {request, (uintptr_t)text};
#ifdef __x86_64__
    __asm__ volatile(
        "rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi; xchgq %%rbx, %%rbx"
        :
        : "a"(words)
        : "rdx", "cc", "memory");
#else
    __asm__ volatile("mov x4, %0; ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror x12, "
                     "x12, #61; orr x10, x10, x10"
                     :
                     : "r"(words)
                     : "x3", "x4", "cc", "memory");
#endif
}

void sp_callgrind_start(char *const *environment)
{
    const char *value = sp_environment_value(environment, SP_COUNTED_REGIONS_VARIABLE);
    has_regions = value;
    has_pauses = !value || *value == *SP_COUNTED_WITH_PAUSES;
}

/* This code is counted too, so it takes as many instructions for any value. */
static char *put_hex(char *out, uint32_t value, int digits)
{
    while (digits--)
        *out++ = "0123456789abcdef"[value >> 4 * digits & 15];
    return out;
}

static void end_part(enum sp_counted_mark mark, const char *name)
{
    char label[sizeof SP_MARK_LABEL_PREFIX + 10 + 2 * (size_t)SP_LONGEST_COUNTED_NAME];
    char *out = label + sizeof SP_MARK_LABEL_PREFIX - 1;
    __builtin_memcpy(label, SP_MARK_LABEL_PREFIX, sizeof SP_MARK_LABEL_PREFIX);
    long tid = sp_syscall(gettid);
    *out++ = (char)mark;
    if (&__libc_single_threaded && __libc_single_threaded)
        *out++ = SP_ONLY_THREAD;
    else
        *out++ = !has_pauses && tid == sp_syscall(getpid) ? SP_ROOTED_THREAD : SP_ANY_THREAD;
    out = put_hex(out, tid, 8);
    for (size_t i = 0; name && i < SP_LONGEST_COUNTED_NAME && name[i]; i++)
        out = put_hex(out, (uint8_t)name[i], 2);
    *out = 0;
    ask_valgrind(DUMP_LABELLED_COUNTS, label);
}

static void mark_region(enum sp_counted_mark mark, const char *name)
{
    if (__atomic_fetch_add(&mark_count, 1, __ATOMIC_RELAXED) < SP_MOST_COUNTED_MARKS) {
        end_part(mark, name);
        return;
    }
    long pid = sp_syscall(getpid);
    if (__atomic_exchange_n(&pid_past_limit, pid, __ATOMIC_RELAXED) != pid)
        end_part(SP_COUNTED_PAST_LIMIT, NULL);
}

void sp_callgrind_mark(int mark, const char *name)
{
    if (has_regions && mark == SP_MARK_REGION_BEGIN_)
        mark_region(SP_COUNTED_BEGIN, name);
    if (has_regions && mark == SP_MARK_REGION_END_)
        mark_region(SP_COUNTED_END, NULL);
    if (has_pauses && mark == SP_MARK_RESUME_) {
        /* The label tells of threads that were started during the pause. */
        if (has_regions)
            end_part(SP_COUNTED_RESUME, NULL);
        ask_valgrind(START_COUNTING, NULL);
    }
    /* While Callgrind does not count, it sees no fork or exec coming, so the counts are written out
     * at the pause. */
    if (has_pauses && mark == SP_MARK_PAUSE_) {
        ask_valgrind(STOP_COUNTING, NULL);
        ask_valgrind(DUMP_COUNTS, NULL);
    }
}
