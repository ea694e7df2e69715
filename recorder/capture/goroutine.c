#include "recorder/capture/goroutine.h"

#include "formats/base/file.h"
#include "formats/spool/far_words.h"
#include "recorder/capture/mapped_file.h"
#include "recorder/target/memory.h"

/* The stack guard of a goroutine that is in C or in a system call. */
#define STACK_PREEMPT UINT64_C(0xfffffffffffffade)

enum {
    WORD = 8,
    /* Any Go caller of C has this many frames, from runtime.goexit to its _Cfunc_. */
    FEWEST_GO_FRAMES = 3,
    MOST_TRIES = 16,
    MOST_LISTED = 1024,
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
    sp_vector_free(&reader->stack);
    sp_vector_free(&reader->listed);
    sp_buffer_free(&reader->list);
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

bool sp_may_lack_go_callers(const struct sp_record *record,
                            const struct sp_tracked_process *process)
{
    if (!process->mappings.ranges.count || !is_go_program(record->tid, program_of(process)))
        return false;
    const struct sp_sample_record *sample = &record->sample;
    unsigned in_program = 0;
    for (uint32_t i = 1; i < sample->user_chain_length; i++)
        in_program += lies_in(program_of(process), sample->user_chain[i]);
    return in_program < FEWEST_GO_FRAMES;
}

static bool is_in_c(const struct goroutine *goroutine, uint64_t sp)
{
    return goroutine->stack_guard == STACK_PREEMPT && goroutine->saved_sp == sp;
}

/* Lists runtime.asmcgocall's return address, its argument that names the C function, and the return
 * address of each frame record. Only addresses of the program's code are taken. */
static struct sp_error *list_callers(struct sp_goroutine_reader *reader,
                                     const struct sp_range *code, const struct goroutine *goroutine)
{
    const uint64_t *stack = reader->stack.items;
    uint64_t sp = goroutine->saved_sp, count = reader->stack.count;
    /* Before Go 1.21, runtime.asmcgocall has no frame record. */
    uint64_t first = lies_in(code, stack[0]) ? 0 : 1;
    uint64_t record = ((first ? stack[0] : goroutine->saved_fp) - sp) / WORD;
    reader->list.size = 0;
    reader->listed.count = 0;
    if (!lies_in(code, stack[first]) || !lies_in(code, stack[first + 1]))
        return NULL;
    SP_TRY(sp_vector_push(&reader->listed, first));
    SP_TRY(sp_vector_push(&reader->listed, first + 1));
    for (uint64_t floor = first + 1; record > floor && record < count - 1 &&
                                     lies_in(code, stack[record + 1]) &&
                                     reader->listed.count < MOST_LISTED;) {
        floor = record + 1;
        SP_TRY(sp_vector_push(&reader->listed, floor));
        record = (stack[record] - sp) / WORD;
    }

    uint64_t last = goroutine->stack_high;
    sp_buffer_varint(&reader->list, last);
    for (size_t i = reader->listed.count; i--;) {
        uint64_t index = reader->listed.items[i];
        sp_far_words_append(&reader->list, &last, sp + index * WORD, stack[index]);
    }
    return sp_buffer_check(&reader->list);
}

/* `depth` is how much of its stack the goroutine at `address` used when it called C. */
static struct sp_error *try_goroutine(struct sp_goroutine_reader *reader, uint32_t task,
                                      const struct sp_range *code, uint64_t address, uint64_t depth,
                                      struct sp_far_stack *far)
{
    struct goroutine goroutine, afterwards;
    if (!sp_memory_read_whole(task, address, &goroutine, sizeof goroutine))
        return NULL;
    uint64_t size = goroutine.stack_high - goroutine.stack_low, sp = goroutine.stack_high - depth;
    bool has_guard = goroutine.stack_guard == STACK_PREEMPT ||
                     goroutine.stack_guard - goroutine.stack_low <= LARGEST_GUARD;
    if (!has_guard || size <= depth || __builtin_popcountll(size) != 1)
        return NULL;
    far->goroutine_depth = depth;
    SP_TRY(sp_vector_resize(&reader->stack, depth / WORD));
    if (!is_in_c(&goroutine, sp) || !sp_memory_read_whole(task, sp, reader->stack.items, depth) ||
        !sp_memory_read_whole(task, address, &afterwards, sizeof afterwards) ||
        !is_in_c(&afterwards, sp))
        return NULL;
    SP_TRY(list_callers(reader, code, &goroutine));
    far->words = (struct sp_bytes){reader->list.data, reader->list.size};
    return NULL;
}

static uint64_t word_at(struct sp_bytes copy, size_t index)
{
    uint64_t word = 0;
    if (index < copy.size / WORD)
        memcpy(&word, copy.data + index * WORD, WORD);
    return word;
}

/* runtime.asmcgocall saves the depth and the goroutine above the return address of its call: right
 * above it, or in older versions 40 bytes further. That is near the stack's top. */
struct sp_error *sp_read_goroutine(struct sp_goroutine_reader *reader,
                                   const struct sp_record *record,
                                   const struct sp_tracked_process *process,
                                   struct sp_far_stack *far)
{
    static const unsigned distances[] = {1, 6};
    const struct sp_range *code = program_of(process);
    struct sp_bytes copy = record->sample.stack;
    unsigned tries = 0;
    *far = (struct sp_far_stack){.words = {copy.data, 0}};
    for (size_t index = copy.size / WORD; index-- && tries < MOST_TRIES;) {
        if (!lies_in(code, word_at(copy, index)))
            continue;
        for (size_t i = 0; i < SP_COUNT_OF(distances); i++) {
            uint64_t depth = word_at(copy, index + distances[i]);
            uint64_t address = word_at(copy, index + distances[i] + 1);
            if (depth < (uint64_t)FEWEST_GO_FRAMES * WORD || depth > SP_MAX_STACK_BYTES ||
                (depth | address) % WORD || address <= UINT16_MAX)
                continue;
            tries++;
            SP_TRY(try_goroutine(reader, record->tid, code, address, depth, far));
            if (far->words.size)
                return NULL;
        }
    }
    return NULL;
}
