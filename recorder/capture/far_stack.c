#include "recorder/capture/far_stack.h"

#include <sched.h>

#include "formats/base/clock.h"
#include "formats/base/text.h"
#include "recorder/target/proc.h"

#define MIRROR_LIFETIME_NS SP_NS_PER_SECOND
#define FIRST_INTERVAL_NS (4 * SP_NS_PER_MS)
#define EARLY_NS (32 * SP_NS_PER_MS)
#define LONGEST_PAUSE_NS (250 * SP_NS_PER_MS)
#define LISTING_LIFETIME_NS (10 * SP_NS_PER_SECOND)

enum {
    WORD = 8,
    /* Listing a process's mappings may take one part in this many of the time, and so may reading.
     */
    LISTING_SHARE = 500,
    READING_SHARE = 2,
    /* Each sample that needs a far stack makes this many rounds prompt. */
    PROMPT_ROUNDS_A_FULL_COPY = 32,
    PROMPT_ROUNDS_A_SHORT_COPY = 4,
    MOST_PROMPT_ROUNDS = 512,
    SHORTEST_PROMPT_INTERVAL_NS = 900000,
    SHORTEST_GOROUTINE_INTERVAL_NS = 450000,
    /* A goroutine is also read ahead of its sample, by more than a wake-up may come late. */
    GOROUTINE_LEAD_NS = 110000,
    WATCHED_INTERVALS = 16,
    SAMPLE_WRITING_NS = 30000, /* from a sample's time until it is in the ring */
    FIRST_RETRY_NS = 80000,
    LATENESS_SAMPLES = 32, /* it is forgotten over about so many */
    MOST_MIRRORS = 32,
    MOST_MIRRORED_BYTES = 64 << 20,
    READS_GOROUTINES = SP_ARCH_HOST != SP_ARCH_AARCH64,
};

static void forget_mirror(struct sp_far_reader *reader, size_t index)
{
    sp_stack_mirror_free(&reader->mirrors.items[index]);
    reader->mirrors.items[index] = reader->mirrors.items[--reader->mirrors.count];
}

/* A thread that keeps running has its next sample a whole number of periods after its last. */
static uint64_t prompt_interval_ns(const struct sp_far_reader *reader)
{
    uint64_t shortest_ns = READS_GOROUTINES && reader->follows_goroutine
                               ? SHORTEST_GOROUTINE_INTERVAL_NS
                               : SHORTEST_PROMPT_INTERVAL_NS;
    return (shortest_ns / reader->period_ns + 1) * reader->period_ns;
}

struct sp_error *sp_far_reader_end_round(struct sp_far_reader *reader, uint64_t now_ns)
{
    for (size_t index = reader->mirrors.count; index--;) {
        if (reader->mirrors.items[index].time_ns + MIRROR_LIFETIME_NS < now_ns)
            forget_mirror(reader, index);
    }
    if (!reader->first_round_ns)
        reader->first_round_ns = now_ns;
    /* On a busy machine, a deep thread may only be waiting for a CPU. */
    bool is_paused = !reader->round_had_sample && now_ns < reader->last_deep_ns + LONGEST_PAUSE_NS;
    if (reader->prompt_rounds && !is_paused)
        reader->prompt_rounds--;
    reader->round_had_sample = false;
    if (!READS_GOROUTINES || !reader->follows_goroutine)
        return NULL;
    uint64_t recent_ns = now_ns - WATCHED_INTERVALS * prompt_interval_ns(reader);
    return sp_read_goroutines_ahead(&reader->goroutines, recent_ns, now_ns);
}

void sp_far_reader_free(struct sp_far_reader *reader)
{
    while (reader->mirrors.count)
        forget_mirror(reader, 0);
    sp_vector_free(&reader->mirrors);
    if (reader->tools)
        sp_vector_free(&reader->tools->fresh);
    free(reader->tools);
    if (READS_GOROUTINES)
        sp_goroutine_reader_free(&reader->goroutines);
}

uint64_t sp_far_reader_due_ns(const struct sp_far_reader *reader, uint64_t now_ns)
{
    /* A program that is deep from its start should not wait long for the first read. */
    uint64_t age_ns = reader->first_round_ns ? now_ns - reader->first_round_ns : 0;
    if (!reader->prompt_rounds)
        return age_ns < EARLY_NS ? now_ns + SP_MAX(age_ns, FIRST_INTERVAL_NS) : UINT64_MAX;
    uint64_t interval_ns = prompt_interval_ns(reader);
    uint64_t ahead_ns = reader->last_sample_ns + interval_ns - GOROUTINE_LEAD_NS;
    if (READS_GOROUTINES && reader->follows_goroutine && ahead_ns > now_ns)
        return ahead_ns;
    uint64_t first_ns =
        reader->last_sample_ns + interval_ns + reader->lateness_ns + SAMPLE_WRITING_NS;
    if (first_ns > now_ns)
        return first_ns;
    /* The thread was off its CPU. Looking again only a period later would be too early once more,
     * and so for every sample after it. */
    uint64_t overdue_ns = now_ns - first_ns;
    if (overdue_ns < interval_ns / 3)
        return now_ns + overdue_ns + FIRST_RETRY_NS;
    return now_ns + interval_ns - overdue_ns % interval_ns;
}

/* Where the stacks are. */

/* A stack is the main one, or anonymous memory above a guard. Each writable mapping gets a range,
 * whose value is the stack's top, or NULL if it is no stack. */
static struct sp_error *list_stacks(struct sp_tracked_process *process, uint32_t tid)
{
    SP_AUTO_BUFFER struct sp_buffer buffer = {0};
    char *text = sp_proc_read(process->pid, tid, "maps", &buffer);
    sp_range_map_free(&process->stacks);
    uint64_t guard_end = 0;
    for (char *line = strsep(&text, "\n"); line && *line; line = strsep(&text, "\n")) {
        const char *permissions = strchr(line, ' ');
        bool is_guard = permissions && sp_starts_with(permissions, " ---p");
        bool is_writable = permissions && sp_starts_with(permissions, " rw");
        struct sp_map_record map;
        if (!sp_proc_next_region(&line, &map))
            continue;
        struct sp_range range = {.start = map.start, .end = map.start + map.size};
        bool is_main = strcmp(map.path, "[stack]") == 0;
        if (is_main) /* it grows */
            range.start = SP_MIN(range.start, range.end - SP_MAX_FAR_STACK_REACH);
        if (is_main || (map.start == guard_end && strcmp(map.path, "//anon") == 0))
            range.value = (void *)range.end;
        if (is_guard)
            guard_end = range.end;
        if (is_writable)
            SP_TRY(sp_range_map_put(&process->stacks, range));
    }
    return NULL;
}

static bool listing_is_stale(const struct sp_tracked_process *process,
                             const struct sp_record *record, const struct sp_range *stack)
{
    if (process->stacks_listed_ns >= record->time_ns)
        return false;
    if (!stack || record->time_ns - process->stacks_listed_ns > LISTING_LIFETIME_NS)
        return true;
    const struct sp_tracked_thread *thread = sp_map_pointer(&process->threads, record->tid);
    return !stack->value && thread && thread->start_ns > process->stacks_listed_ns;
}

/* `*stack` is NULL if the stack pointer is in no known mapping. */
static struct sp_error *find_stack(struct sp_far_reader *reader, struct sp_tracked_process *process,
                                   const struct sp_record *record, uint64_t sp,
                                   const struct sp_range **stack)
{
    *stack = sp_range_map_find(&process->stacks, sp);
    if (!listing_is_stale(process, record, *stack))
        return NULL;
    if (!sp_time_budget_start(&reader->for_listing, LISTING_SHARE))
        return NULL;
    process->stacks_listed_ns = sp_clock_ns(CLOCK_MONOTONIC);
    SP_TRY(list_stacks(process, record->tid));
    sp_time_budget_finish(&reader->for_listing);
    *stack = sp_range_map_find(&process->stacks, sp);
    return NULL;
}

/* Reading. */

static struct sp_error *find_mirror(struct sp_far_reader *reader, uint32_t pid, uint64_t top,
                                    struct sp_stack_mirror **found)
{
    size_t oldest = 0, bytes = 0;
    for (size_t index = 0; index < reader->mirrors.count; index++) {
        *found = &reader->mirrors.items[index];
        bytes += (*found)->blocks.count * sizeof(struct sp_mirror_block);
        if ((*found)->pid == pid && (*found)->top == top)
            return NULL;
        if ((*found)->time_ns < reader->mirrors.items[oldest].time_ns)
            oldest = index;
    }
    if (reader->mirrors.count == MOST_MIRRORS || bytes > MOST_MIRRORED_BYTES)
        forget_mirror(reader, oldest);
    if (!reader->tools)
        SP_TRY_ALLOC(reader->tools = calloc(1, sizeof *reader->tools));
    SP_TRY(sp_vector_push(&reader->mirrors, (struct sp_stack_mirror){.pid = pid, .top = top}));
    *found = &reader->mirrors.items[reader->mirrors.count - 1];
    return NULL;
}

static struct sp_error *set_top(struct sp_tracked_process *process, struct sp_range stack,
                                uint64_t top)
{
    stack.value = (void *)top;
    return sp_range_map_put(&process->stacks, stack);
}

static void be_prompt(struct sp_far_reader *reader, const struct sp_record *record, bool is_deep)
{
    unsigned rounds = is_deep ? PROMPT_ROUNDS_A_FULL_COPY : PROMPT_ROUNDS_A_SHORT_COPY;
    if (is_deep)
        reader->last_deep_ns = record->time_ns;
    reader->followed_tid = record->tid;
    reader->follows_goroutine = record->sample.flags & SP_SAMPLE_FAR_STACK_IS_GOROUTINE;
    reader->last_sample_ns = record->time_ns;
    reader->prompt_rounds = SP_MIN(reader->prompt_rounds + rounds, MOST_PROMPT_ROUNDS);
}

static struct sp_error *attach(struct sp_far_reader *reader, struct sp_record *record,
                               struct sp_tracked_process *process, struct sp_range stack,
                               uint64_t sp)
{
    struct sp_sample_record *sample = &record->sample;
    uint64_t top = (uint64_t)stack.value;
    struct sp_stack_mirror *mirror;
    SP_TRY(find_mirror(reader, record->pid, top, &mirror));
    /* One read serves all the earlier samples that it covers. */
    if (!mirror->start || mirror->start > sp || mirror->time_ns <= record->time_ns)
        SP_TRY(sp_stack_mirror_read(mirror, reader->tools, process, record->tid, sp));
    if (!mirror->start)
        return NULL;
    if (top == stack.end) {
        top = sp_stack_mirror_true_top(mirror, reader->tools, process, record->tid);
        SP_TRY(set_top(process, stack, top));
        if (top <= sp + sample->stack.size)
            return NULL;
    }
    SP_TRY(sp_stack_mirror_beyond(mirror, process, sp, sample->stack, &sample->far_stack));
    if (sample->far_stack.words.size > SP_MAX_FAR_STACK_BYTES)
        return set_top(process, stack, 0);

    sample->far_stack.delay_ns = mirror->time_ns - SP_MIN(record->time_ns, mirror->time_ns);
    sample->flags |= SP_SAMPLE_HAS_FAR_STACK;
    be_prompt(reader, record, sample->flags & SP_SAMPLE_COPY_FULL);
    return NULL;
}

static struct sp_error *attach_goroutine(struct sp_far_reader *reader, struct sp_record *record,
                                         const struct sp_tracked_process *process)
{
    if (!sp_time_budget_start(&reader->for_reading, READING_SHARE))
        return NULL;
    SP_TRY(sp_read_goroutine(&reader->goroutines, record, process));
    sp_time_budget_finish(&reader->for_reading);
    if (record->sample.flags & SP_SAMPLE_HAS_FAR_STACK)
        be_prompt(reader, record, true);
    return NULL;
}

/* A thread's clock stands still while the recorder runs on its CPU, so its samples come late. A
 * round that began just before one would have it taken in the switch back, time after time. */
static void follow(struct sp_far_reader *reader, const struct sp_record *record)
{
    uint64_t late_ns = record->time_ns - reader->last_sample_ns - reader->period_ns;
    reader->last_sample_ns = record->time_ns;
    reader->lateness_ns -= reader->lateness_ns / LATENESS_SAMPLES;
    if (late_ns < prompt_interval_ns(reader) / 3 && record->sample.cpu == (uint32_t)sched_getcpu())
        reader->lateness_ns = SP_MAX(reader->lateness_ns, late_ns);
}

struct sp_error *sp_read_far_stack(struct sp_far_reader *reader, struct sp_record *record,
                                   struct sp_tracked_process *process)
{
    const struct sp_sample_record *sample = &record->sample;
    unsigned sp_number = sp_arch_sp(SP_ARCH_HOST);
    reader->round_had_sample = true;
    if (record->tid == reader->followed_tid)
        follow(reader, record);
    if (!process || sample->flags & SP_SAMPLE_32_BIT)
        return NULL;
    enum sp_go_callers_state go_callers =
        READS_GOROUTINES ? sp_go_callers_in(record, process) : SP_GO_CALLERS_OTHER;
    if (go_callers == SP_GO_CALLERS_IN_COPY)
        return NULL;
    if (go_callers == SP_GO_CALLERS_MAY_BE_HIDDEN)
        SP_TRY(attach_goroutine(reader, record, process));
    if (sample->flags & (SP_SAMPLE_COPY_AT_TOP | SP_SAMPLE_HAS_FAR_STACK) ||
        !(sample->register_mask >> sp_number & 1) ||
        (sample->flags & SP_SAMPLE_COPY_FULL && sample->stack.size < reader->shortest_full_copy))
        return NULL;
    /* Recovered frames have no known places among Python's. */
    if (sample->flags & SP_SAMPLE_COPY_FULL && sample->flags & SP_SAMPLE_HAS_PYTHON_FRAMES)
        return NULL;
    /* Inside execve, the stack pointer is the old program's. */
    uint64_t sp = sample->registers[sp_number];
    if (sp % WORD ||
        !sp_range_map_find(&process->mappings, sample->registers[sp_arch_pc(SP_ARCH_HOST)]))
        return NULL;

    const struct sp_range *stack;
    SP_TRY(find_stack(reader, process, record, sp, &stack));
    if (!stack)
        return NULL;
    uint64_t top = (uint64_t)stack->value;
    if (top <= sp + sample->stack.size || top - sp > SP_MAX_FAR_STACK_REACH ||
        !sp_time_budget_start(&reader->for_reading, READING_SHARE))
        return NULL;
    SP_TRY(attach(reader, record, process, *stack, sp));
    sp_time_budget_finish(&reader->for_reading);
    return NULL;
}
