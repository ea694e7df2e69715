#include "analyze/disassemble/routines.h"

#include <assert.h>

#include "formats/base/vector.h"

enum {
    FUNCTION_ALIGNMENT = 16,
    LONG_JUMP = 2048,
};

enum block_role {
    UNDECIDED,
    STARTS_ROUTINE,
    CONTINUES_ROUTINE,
};

/* A run of instructions that control does not fall into. */
struct code_block {
    uint64_t start;
    uint64_t next_called; /* the start of the next block that a call names, or the code's end */
    enum block_role role;
    bool is_called;
};

struct jump {
    uint64_t source, target;
    bool is_conditional;
};

struct sp_routines {
    struct sp_text text;
    uint64_t start, end;
    SP_VECTOR(struct code_block) blocks;
};

struct sweep {
    SP_VECTOR(struct jump) jumps;
    SP_VECTOR(uint64_t) called;
};

static void free_sweep(struct sweep *sweep)
{
    sp_vector_free(&sweep->jumps);
    sp_vector_free(&sweep->called);
}

static bool ends_block(enum sp_instruction_kind kind)
{
    return kind != SP_INSTRUCTION_PLAIN && kind != SP_INSTRUCTION_CONDITIONAL_JUMP &&
           kind != SP_INSTRUCTION_CALL;
}

static struct sp_error *note_target(const struct sp_routines *routines, struct sweep *sweep,
                                    uint64_t address, const struct sp_instruction *instruction)
{
    uint64_t target = instruction->target;
    if (!instruction->has_target || target < routines->start || target >= routines->end)
        return NULL;
    if (instruction->kind == SP_INSTRUCTION_CALL)
        return sp_vector_push(&sweep->called, target);
    bool is_conditional = instruction->kind == SP_INSTRUCTION_CONDITIONAL_JUMP;
    return sp_vector_push(&sweep->jumps, (struct jump){address, target, is_conditional});
}

/* A call may never return, so a block may also start after one and its padding. */
static struct sp_error *find_blocks(struct sp_routines *routines, struct sweep *sweep)
{
    bool after_end = true, after_call = false, after_padding = false;
    for (uint64_t address = routines->start; address < routines->end;) {
        struct sp_bytes code = sp_text_from(&routines->text, address);
        /* Some linkers fill with zeros, and on x86-64 an odd one would swallow the next byte. */
        if (after_end && !code.data[0] && routines->text.arch == SP_ARCH_X86_64) {
            address++;
            continue;
        }
        struct sp_instruction instruction =
            sp_instruction_decode(routines->text.arch, code, address);
        if (!instruction.is_padding) {
            if (after_end || (after_call && after_padding && address % FUNCTION_ALIGNMENT == 0))
                SP_TRY(sp_vector_push(&routines->blocks, (struct code_block){.start = address}));
            SP_TRY(note_target(routines, sweep, address, &instruction));
            after_end = ends_block(instruction.kind);
            after_call = instruction.kind == SP_INSTRUCTION_CALL;
        }
        after_padding = instruction.is_padding;
        address += instruction.length;
    }
    return NULL;
}

static int compare_blocks(const void *left, const void *right)
{
    const struct code_block *a = left, *b = right;
    return a->start == b->start ? b->is_called - a->is_called : SP_COMPARE(a->start, b->start);
}

static struct sp_error *add_called_blocks(struct sp_routines *routines, const struct sweep *sweep)
{
    SP_FOR_EACH (target, &sweep->called)
        SP_TRY(sp_vector_push(
            &routines->blocks,
            (struct code_block){.start = *target, .role = STARTS_ROUTINE, .is_called = true}));
    sp_vector_sort(&routines->blocks, compare_blocks);
    struct code_block *blocks = routines->blocks.items;
    size_t count = 0;
    for (size_t i = 0; i < routines->blocks.count; i++)
        if (!count || blocks[i].start != blocks[count - 1].start)
            blocks[count++] = blocks[i];
    routines->blocks.count = count;

    uint64_t next_called = routines->end;
    for (size_t i = count; i--;) {
        blocks[i].next_called = next_called;
        if (blocks[i].is_called)
            next_called = blocks[i].start;
    }
    return NULL;
}

/* How many blocks start at or before the address. */
static size_t count_up_to(const struct sp_routines *routines, uint64_t address)
{
    size_t low = 0, high = routines->blocks.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (routines->blocks.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A jump forwards ties all the blocks up to its target to its own, unless it passes a routine's
 * start or looks like a tail call. A jump back ties only neighbours: variants of an assembly
 * routine often jump to a shared end, far back. */
static void tie_blocks(struct sp_routines *routines, const struct sweep *sweep)
{
    struct code_block *blocks = routines->blocks.items;
    size_t first = 0,
           tied = 0; /* the latest routine so far has the blocks from `first` to `tied` */
    SP_FOR_EACH (jump, &sweep->jumps) {
        size_t from = count_up_to(routines, jump->source) - 1;
        size_t up_to_target = count_up_to(routines, jump->target);
        if (!up_to_target)
            continue;
        size_t to = up_to_target - 1;
        bool goes_back_inside = to < from && to >= first && from == tied + 1 &&
                                jump->target != blocks[first].start && !blocks[from].is_called;
        if (goes_back_inside)
            blocks[from].role = CONTINUES_ROUTINE;
        else if (from > tied)
            first = from;
        tied = SP_MAX(tied, from);

        bool is_far = jump->target - jump->source > LONG_JUMP;
        bool may_be_tail_call = (is_far || !jump->is_conditional) &&
                                jump->target == blocks[to].start &&
                                jump->target % FUNCTION_ALIGNMENT == 0;
        if (jump->target >= blocks[from].next_called || may_be_tail_call)
            continue;
        while (tied < to)
            blocks[++tied].role = CONTINUES_ROUTINE;
    }
}

struct sp_error *sp_routines_create(const struct sp_text *text, uint64_t start, uint64_t end,
                                    struct sp_routines **created)
{
    assert(end - start <= SP_MOST_UNDESCRIBED_BYTES &&
           end - start <= sp_text_from(text, start).size);
    SP_AUTO(sp_routines_destroy) struct sp_routines *routines = calloc(1, sizeof *routines);
    __attribute__((cleanup(free_sweep))) struct sweep sweep = {0};
    SP_TRY_ALLOC(routines);
    *routines = (struct sp_routines){.text = *text, .start = start, .end = end};
    SP_TRY(find_blocks(routines, &sweep));
    SP_TRY(add_called_blocks(routines, &sweep));
    tie_blocks(routines, &sweep);
    if (routines->blocks.count)
        routines->blocks.items[0].role = STARTS_ROUTINE;
    *created = SP_TAKE(routines);
    return NULL;
}

void sp_routines_destroy(struct sp_routines *routines)
{
    if (!routines)
        return;
    sp_vector_free(&routines->blocks);
    free(routines);
}

static struct sp_error *starts_routine(struct sp_routines *routines, size_t index, bool *starts)
{
    struct code_block *block = &routines->blocks.items[index];
    if (block->role == UNDECIDED) {
        const struct sp_routine at_most = {.start = block->start, .end = block->next_called};
        bool is_inside;
        SP_TRY(sp_starts_inside_frame(&routines->text, at_most, &is_inside));
        block->role = is_inside ? CONTINUES_ROUTINE : STARTS_ROUTINE;
    }
    *starts = block->role == STARTS_ROUTINE;
    return NULL;
}

struct sp_error *sp_routines_find(struct sp_routines *routines, uint64_t address,
                                  struct sp_routine *routine)
{
    size_t count = count_up_to(routines, address);
    *routine = (struct sp_routine){0};
    if (!count)
        return NULL;
    size_t first = count;
    for (bool starts = false; !starts;)
        SP_TRY(starts_routine(routines, --first, &starts));
    *routine = (struct sp_routine){routines->blocks.items[first].start, .end = routines->end};
    for (size_t next = count; next < routines->blocks.count; next++) {
        bool starts;
        SP_TRY(starts_routine(routines, next, &starts));
        if (starts) {
            routine->end = routines->blocks.items[next].start;
            break;
        }
    }
    return NULL;
}
