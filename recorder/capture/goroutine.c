#include "recorder/capture/goroutine.h"

#include "formats/base/clock.h"
#include "formats/base/file.h"
#include "formats/spool/goroutine_reads.h"
#include "recorder/capture/mapped_file.h"
#include "recorder/target/memory.h"

/* The stack guard of a goroutine that is in C or in a system call. */
#define STACK_PREEMPT UINT64_C(0xfffffffffffffade)

enum {
    WORD = 8,
    /* Any Go caller of C has this many frames, from runtime.goexit to its _Cfunc_. */
    FEWEST_GO_FRAMES = 3,
    MOST_TRIES = 16,
    MOST_LISTED = 2048, /* two lists of these fit a far stack */
    LARGEST_GUARD = 16 << 10,
    LARGEST_BUILD_INFO = 1 << 20,
};

/* The start of the runtime's `g`. */
struct goroutine {
    uint64_t stack_low, stack_high, stack_guard, unused[4];
    uint64_t saved_sp, also_unused[5];
    uint64_t saved_fp; /* it lies here in the versions for which it is needed */
};

void sp_goroutine_reader_free(struct sp_goroutine_reader *reader)
{
    for (size_t i = 0; i < SP_WATCHED_GOROUTINES; i++)
        sp_buffer_free(&reader->watched[i].unused_read);
    sp_vector_free(&reader->stack);
    sp_buffer_free(&reader->list);
    sp_buffer_free(&reader->reads);
}

/* The program's code is the lowest. */
static const struct sp_range *program_of(const struct sp_tracked_process *process)
{
    return process->mappings.ranges.items;
}

static bool lies_in(const struct sp_range *code, uint64_t address)
{
    return address >= code->start && address < code->end;
}

static bool is_go_program(uint32_t task, const struct sp_range *code)
{
    struct sp_tracked_file *file = code->value;
    if (file->language != SP_LANGUAGE_UNKNOWN || !file->identity.size)
        return file->language == SP_LANGUAGE_GO;
    const struct sp_map_record map = {.start = code->start,
                                      .size = code->end - code->start,
                                      .path = file->path,
                                      .file = file->identity};
    struct sp_mapped_file opened;
    SP_AUTO_BUFFER struct sp_buffer build_info = {0};
    if (sp_mapped_file_open(task, &map, &opened)) {
        SP_AUTO_CLOSE int fd = opened.fd;
        sp_elf_read_section(fd, ".go.buildinfo", LARGEST_BUILD_INFO, &build_info);
    }
    file->language = build_info.size ? SP_LANGUAGE_GO : SP_LANGUAGE_OTHER;
    return build_info.size;
}

static uint64_t word_at(struct sp_bytes copy, size_t index)
{
    uint64_t word = 0;
    if (index < copy.size / WORD)
        memcpy(&word, copy.data + index * WORD, WORD);
    return word;
}

static bool chain_ends_in_copy(const struct sp_sample_record *sample)
{
    uint64_t sp = sample->registers[sp_arch_sp(SP_ARCH_X86_64)];
    uint64_t record = sample->registers[SP_X86_64_FP];
    for (uint32_t i = 1; i < sample->user_chain_length && record - sp < sample->stack.size - WORD;
         i++)
        record = word_at(sample->stack, (record - sp) / WORD);
    return !record;
}

enum sp_go_callers_state sp_go_callers_in(const struct sp_record *record,
                                          const struct sp_tracked_process *process)
{
    if (!process->mappings.ranges.count || !is_go_program(record->tid, program_of(process)))
        return SP_GO_CALLERS_OTHER;
    const struct sp_sample_record *sample = &record->sample;
    unsigned in_program = 0;
    for (uint32_t i = 1; i < sample->user_chain_length; i++)
        in_program += lies_in(program_of(process), sample->user_chain[i]);
    if (in_program < FEWEST_GO_FRAMES)
        return SP_GO_CALLERS_MAY_BE_HIDDEN;
    return sample->stack.size >= WORD && chain_ends_in_copy(sample) ? SP_GO_CALLERS_IN_COPY
                                                                    : SP_GO_CALLERS_OTHER;
}

static bool is_depth(uint64_t word)
{
    return word >= (uint64_t)FEWEST_GO_FRAMES * WORD && word <= SP_MAX_STACK_BYTES &&
           !(word % WORD);
}

/* Lists runtime.asmcgocall's return address, and that of each frame record. Only addresses of the
 * program's code are taken. */
static void list_callers(const struct sp_goroutine_reader *reader,
                         const struct sp_watched_goroutine *watched,
                         const struct goroutine *goroutine, struct sp_buffer *list)
{
    const uint64_t *stack = reader->stack.items;
    uint64_t sp = goroutine->saved_sp, count = reader->stack.count;
    /* Before Go 1.21, runtime.asmcgocall has no frame record. */
    uint64_t index = lies_in(&watched->code, stack[0]) ? 0 : 1;
    uint64_t record = index ? stack[0] : goroutine->saved_fp;
    uint16_t listed[MOST_LISTED];
    size_t listed_count = 0;
    while (lies_in(&watched->code, stack[index]) && listed_count < MOST_LISTED) {
        listed[listed_count++] = (uint16_t)index;
        uint64_t next = (record - sp) / WORD;
        if (next <= index || next >= count - 1)
            break;
        record = stack[next];
        index = next + 1;
    }

    uint64_t last = count * WORD;
    sp_buffer_varint(list, last);
    while (listed_count--) {
        index = listed[listed_count];
        sp_far_words_append(list, &last, index * WORD, stack[index]);
    }
}

/* `list` stays empty unless the goroutine is in a call of C. That call may end during the read, so
 * the analysis checks each return address against the code. */
static struct sp_error *read_callers(struct sp_goroutine_reader *reader,
                                     struct sp_watched_goroutine *watched, struct sp_buffer *list)
{
    struct goroutine goroutine;
    list->size = 0;
    watched->read_ns = sp_clock_ns(CLOCK_MONOTONIC);
    if (!sp_memory_read_whole(watched->tid, watched->address, &goroutine, sizeof goroutine))
        return NULL;
    uint64_t depth = goroutine.stack_high - goroutine.saved_sp;
    if (goroutine.stack_guard != STACK_PREEMPT || !is_depth(depth))
        return NULL;
    SP_TRY(sp_vector_resize(&reader->stack, depth / WORD));
    if (sp_memory_read_whole(watched->tid, goroutine.saved_sp, reader->stack.items, depth))
        list_callers(reader, watched, &goroutine, list);
    return sp_buffer_check(list);
}

static bool is_goroutine(uint32_t task, uint64_t address, uint64_t depth)
{
    struct goroutine goroutine;
    if (!sp_memory_read_whole(task, address, &goroutine, sizeof goroutine))
        return false;
    uint64_t size = goroutine.stack_high - goroutine.stack_low;
    bool has_guard = goroutine.stack_guard == STACK_PREEMPT ||
                     goroutine.stack_guard - goroutine.stack_low <= LARGEST_GUARD;
    return has_guard && size > depth && __builtin_popcountll(size) == 1;
}

/* runtime.asmcgocall saves the depth and the goroutine above the return address of its call: right
 * above it, or in older versions 40 bytes further. The first call is near the stack's top, and any
 * that a callback makes is of the same goroutine. Returns its address, or 0. */
static uint64_t list_calls(const struct sp_record *record, const struct sp_range *code,
                           struct sp_buffer *list)
{
    static const unsigned distances[] = {1, 6};
    struct sp_bytes copy = record->sample.stack;
    uint64_t last = copy.size / WORD * WORD, found = 0;
    unsigned tries = 0;
    list->size = 0;
    sp_buffer_varint(list, last);
    for (size_t index = copy.size / WORD; index-- && tries < MOST_TRIES;) {
        if (!lies_in(code, word_at(copy, index)))
            continue;
        for (size_t i = 0; i < SP_COUNT_OF(distances); i++) {
            uint64_t depth = word_at(copy, index + distances[i]);
            uint64_t address = word_at(copy, index + distances[i] + 1);
            if (!is_depth(depth) || address % WORD || address <= UINT16_MAX ||
                (found && address != found))
                continue;
            tries++;
            if (found || is_goroutine(record->tid, address, depth)) {
                found = address;
                sp_far_words_append(list, &last, index * WORD, depth);
            }
        }
    }
    return found;
}

struct sp_error *sp_read_goroutine(struct sp_goroutine_reader *reader, struct sp_record *record,
                                   const struct sp_tracked_process *process)
{
    const struct sp_range *code = program_of(process);
    uint64_t address = list_calls(record, code, &reader->list);
    if (!address)
        return NULL;
    reader->reads.size = 0;
    sp_append_sized_list(&reader->reads, &reader->list);
    SP_TRY(sp_buffer_check(&reader->list));

    struct sp_watched_goroutine *watched = &reader->watched[record->tid % SP_WATCHED_GOROUTINES];
    bool is_same = watched->tid == record->tid && watched->address == address;
    bool was_read_before = watched->read_ns < record->time_ns;
    uint64_t lead_ns = record->time_ns - watched->read_ns;
    if (!is_same || !was_read_before)
        watched->unused_read.size = 0;
    /* Samples that come together share one read: a second would only seem to confirm it. */
    bool shares_read = is_same && watched->sample_read_ns >= record->time_ns;
    watched->tid = record->tid;
    watched->address = address;
    watched->code = *code;
    reader->list.size = 0;
    if (!shares_read) {
        SP_TRY(read_callers(reader, watched, &reader->list));
        watched->sample_read_ns = watched->read_ns;
    }
    sp_append_sized_list(&reader->reads, &reader->list);
    if (watched->unused_read.size) {
        sp_append_sized_list(&reader->reads, &watched->unused_read);
        sp_buffer_varint(&reader->reads, lead_ns);
        watched->unused_read.size = 0;
    }
    record->sample.flags |= SP_SAMPLE_HAS_FAR_STACK | SP_SAMPLE_FAR_STACK_IS_GOROUTINE;
    record->sample.far_stack = (struct sp_far_stack){
        .delay_ns = watched->read_ns - SP_MIN(record->time_ns, watched->read_ns),
        .words = {reader->reads.data, reader->reads.size}};
    return sp_buffer_check(&reader->reads);
}

struct sp_error *sp_read_goroutines_ahead(struct sp_goroutine_reader *reader, uint64_t recent_ns,
                                          uint64_t round_ns)
{
    for (size_t i = 0; i < SP_WATCHED_GOROUTINES; i++) {
        struct sp_watched_goroutine *watched = &reader->watched[i];
        if (watched->sample_read_ns > recent_ns && watched->read_ns < round_ns)
            SP_TRY(read_callers(reader, watched, &watched->unused_read));
    }
    return NULL;
}
