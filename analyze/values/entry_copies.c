#include "analyze/values/entry_copies.h"

#include "analyze/disassemble/symbolic.h"
#include "analyze/disassemble/x86_64.h"
#include "analyze/dwarf/frame_index.h"
#include "analyze/dwarf/landing_pads.h"
#include "analyze/module/cfi_view.h"
#include "analyze/module/module_files.h"

enum {
    LARGEST_FUNCTION = 1 << 18,
    LARGEST_LSDA = 1 << 16,
    WORD = 8,
};

/* The registers at a place in the code, as far as the paths that were followed so far say. */
struct flow {
    struct sp_entry_copies copies;
    bool is_reached;
};

struct copy_step {
    uint64_t address, target;
    uint8_t length, kind;
    uint16_t written; /* registers, as bits */
    /* Of a move to a register, from another or from SP_FROM_CONSTANT; else `size` is 0. */
    uint8_t to, from, size;
    int16_t constant;
    bool is_indirect, is_landing_pad; /* the first is for a jump through a table */
    bool may_be_half_done;
    struct flow before;
};

struct sp_copy_table {
    SP_VECTOR(struct copy_step) steps; /* by address; empty if the code cannot be followed */
};

void sp_copy_table_destroy(struct sp_copy_table *table)
{
    if (table)
        sp_vector_free(&table->steps);
    free(table);
}

SP_DEFINE_AUTO(struct sp_copy_table, sp_copy_table_destroy)

static int compare_address_to_step(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct copy_step *step = item;
    if (address < step->address)
        return -1;
    return address - step->address >= step->length ? 1 : 0;
}

static struct copy_step *step_at(const struct sp_copy_table *table, uint64_t address)
{
    if (!table->steps.count)
        return NULL;
    return bsearch(&address, table->steps.items, table->steps.count, sizeof(struct copy_step),
                   compare_address_to_step);
}

/* %ah and its like are not the low bytes of their registers. */
static bool is_low_part(const ZydisDecodedOperand *operand, unsigned *number)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
           (operand->reg.value < ZYDIS_REGISTER_AH || operand->reg.value > ZYDIS_REGISTER_BH) &&
           sp_x86_64_register_number(operand->reg.value, number);
}

static void note_constant(struct copy_step *step, const ZydisDecodedOperand *destination,
                          int64_t constant)
{
    if (constant < INT16_MIN || constant > INT16_MAX)
        return;
    step->from = SP_FROM_CONSTANT;
    step->constant = (int16_t)constant;
    /* Writing 32 bits clears the other half. */
    step->size = destination->size == 32 && constant >= 0 ? WORD : (uint8_t)(destination->size / 8);
}

static void note_move(const struct sp_x86_64_instruction *details, struct copy_step *step)
{
    const ZydisDecodedOperand *destination = &details->operands[0], *source = &details->operands[1];
    ZydisMnemonic mnemonic = details->decoded.mnemonic;
    bool is_move = mnemonic == ZYDIS_MNEMONIC_MOV || mnemonic == ZYDIS_MNEMONIC_MOVZX ||
                   mnemonic == ZYDIS_MNEMONIC_MOVSX || mnemonic == ZYDIS_MNEMONIC_MOVSXD;
    unsigned to, from;
    if ((!is_move && mnemonic != ZYDIS_MNEMONIC_XOR) || !is_low_part(destination, &to))
        return;
    step->to = (uint8_t)to;
    if (is_move && source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        note_constant(step, destination, source->imm.value.s);
    } else if (is_move && is_low_part(source, &from)) {
        step->from = (uint8_t)from;
        step->size = (uint8_t)(source->size / 8);
    } else if (is_low_part(source, &from) && from == to) {
        note_constant(step, destination, 0);
    }
}

static void note_writes(const struct sp_x86_64_instruction *details, struct copy_step *step)
{
    const ZydisDecodedOperand *operands = details->operands;
    ZydisMnemonic mnemonic = details->decoded.mnemonic;
    unsigned to;
    for (unsigned i = 0; i < details->decoded.operand_count; i++)
        if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
            operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
            sp_x86_64_register_number(operands[i].reg.value, &to))
            step->written |= 1U << to;
    if (step->kind == SP_INSTRUCTION_CALL || mnemonic == ZYDIS_MNEMONIC_SYSCALL)
        step->written |= (uint16_t)~SP_X86_64_CALLEE_SAVED;
    /* A repeated string instruction is interrupted between its steps, and the kernel moves the PC
     * back to a system call that it will restart. */
    step->may_be_half_done =
        mnemonic == ZYDIS_MNEMONIC_SYSCALL ||
        details->decoded.attributes &
            (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
}

static struct sp_error *decode_range(struct sp_copy_table *table, const struct sp_module *module,
                                     const struct sp_span *range, bool *is_whole)
{
    size_t size = range->end - range->start;
    SP_AUTO_FREE uint8_t *code = malloc(size);
    SP_TRY_ALLOC(code);
    *is_whole = sp_module_read(module, range->start, code, size) == size;
    for (size_t offset = 0; offset < size && *is_whole;) {
        struct sp_x86_64_instruction details;
        uint64_t address = range->start + offset;
        const struct sp_instruction instruction =
            sp_x86_64_decode((struct sp_bytes){code + offset, size - offset}, address, &details);
        struct copy_step step = {.address = address,
                                 .target = instruction.has_target ? instruction.target : 0,
                                 .length = (uint8_t)instruction.length,
                                 .kind = instruction.kind};
        step.is_indirect = instruction.kind == SP_INSTRUCTION_JUMP && !instruction.has_target &&
                           !instruction.has_reference;
        *is_whole = instruction.kind != SP_INSTRUCTION_INVALID;
        if (*is_whole) {
            note_writes(&details, &step);
            note_move(&details, &step);
        }
        SP_TRY(sp_vector_push(&table->steps, step));
        offset += instruction.length;
    }
    return NULL;
}

static struct sp_error *find_landing_pads(const struct sp_module *module, uint64_t address,
                                          sp_landing_pads *pads, bool *is_whole)
{
    const struct sp_frames frames = sp_eh_frames_of(module->binary);
    struct sp_frame_entry entry;
    *is_whole = sp_frames_find_listed(&frames, address, &entry);
    if (!*is_whole || !entry.lsda)
        return NULL;
    SP_AUTO_FREE uint8_t *lsda = malloc(LARGEST_LSDA);
    SP_TRY_ALLOC(lsda);
    size_t size = sp_module_read(module, entry.lsda, lsda, LARGEST_LSDA);
    return sp_read_landing_pads(&entry, (struct sp_bytes){lsda, size}, pads, is_whole);
}

static struct sp_error *decode(struct sp_copy_table *table, const struct sp_module *module,
                               const struct sp_die *subprogram, bool *is_whole)
{
    SP_AUTO_VECTOR sp_spans ranges = {0};
    SP_AUTO_VECTOR sp_landing_pads pads = {0};
    SP_TRY(sp_die_add_ranges(subprogram, 0, &ranges));
    SP_TRY(sp_spans_sort(&ranges));
    uint64_t end = 0, room = LARGEST_FUNCTION;
    SP_FOR_EACH (range, &ranges) {
        *is_whole = range->start >= end && range->end - range->start <= room;
        if (*is_whole)
            SP_TRY(decode_range(table, module, range, is_whole));
        if (*is_whole)
            SP_TRY(find_landing_pads(module, range->start, &pads, is_whole));
        if (!*is_whole)
            return NULL;
        room -= range->end - range->start;
        end = range->end;
    }
    SP_FOR_EACH (pad, &pads) {
        struct copy_step *step = step_at(table, *pad);
        if (step)
            step->is_landing_pad = true;
    }
    return NULL;
}

/* Keeps what holds on one more path. Returns whether that changed anything. */
static bool join(struct flow *flow, const struct flow *path)
{
    if (!path->is_reached)
        return false;
    if (!flow->is_reached) {
        *flow = *path;
        return true;
    }
    bool has_changed = false;
    for (size_t i = 0; i < SP_COPIED_REGISTERS; i++) {
        struct sp_entry_copy *copy = &flow->copies.registers[i];
        struct sp_entry_copy other = path->copies.registers[i];
        bool is_same = copy->origin == other.origin && copy->constant == other.constant;
        uint8_t size = is_same ? SP_MIN(copy->size, other.size) : 0;
        has_changed |= size != copy->size;
        copy->size = size;
    }
    return has_changed;
}

static struct flow flow_after(const struct copy_step *step)
{
    struct flow after = step->before;
    for (size_t i = 0; i < SP_COPIED_REGISTERS; i++)
        if (step->written >> i & 1)
            after.copies.registers[i].size = 0;
    if (!step->size)
        return after;
    struct sp_entry_copy source = {SP_FROM_CONSTANT, WORD, step->constant};
    if (step->from != SP_FROM_CONSTANT)
        source = step->before.copies.registers[step->from];
    source.size = SP_MIN(source.size, step->size);
    after.copies.registers[step->to] = source;
    return after;
}

/* The end of the instructions that make the frame. No jump through a table leads among them. */
static uint64_t end_of_prologue(const struct sp_copy_table *table, const struct copy_step *first)
{
    uint64_t end = first->address;
    const struct copy_step *last = table->steps.items + table->steps.count;
    for (const struct copy_step *step = first; step < last && step->kind == SP_INSTRUCTION_PLAIN;
         step++)
        if (step->written >> SP_X86_64_SP & 1)
            end = step->address + step->length;
    return end;
}

/* A jump through a table may lead anywhere, and any call may end at any landing pad. */
struct copy_search {
    struct sp_copy_table *table;
    uint64_t entry, prologue_end;
    struct flow after_indirect_jumps, after_calls;
};

static bool goes_on(enum sp_instruction_kind kind)
{
    return kind != SP_INSTRUCTION_JUMP && kind != SP_INSTRUCTION_RETURN;
}

static bool follow_step(struct copy_search *search, struct copy_step *step)
{
    struct sp_copy_table *table = search->table;
    if (step->address < search->entry || step->address >= search->prologue_end)
        join(&step->before, &search->after_indirect_jumps);
    if (step->is_landing_pad)
        join(&step->before, &search->after_calls);

    const struct flow after = flow_after(step);
    bool has_changed = false;
    if (step->is_indirect)
        has_changed |= join(&search->after_indirect_jumps, &after);
    if (step->kind == SP_INSTRUCTION_CALL)
        has_changed |= join(&search->after_calls, &after);
    struct copy_step *target =
        step->kind == SP_INSTRUCTION_CALL ? NULL : step_at(table, step->target);
    if (target)
        has_changed |= join(&target->before, &after);
    bool is_last = step + 1 == table->steps.items + table->steps.count;
    if (goes_on(step->kind) && !is_last && step[1].address == step->address + step->length)
        has_changed |= join(&step[1].before, &after);
    return has_changed;
}

/* Each pass only takes knowledge away, or reaches more code, so they come to an end. */
static void follow_paths(struct sp_copy_table *table, struct copy_step *first)
{
    first->before.is_reached = true;
    for (size_t i = 0; i < SP_COPIED_REGISTERS; i++)
        first->before.copies.registers[i] =
            (struct sp_entry_copy){.origin = (uint8_t)i, .size = WORD};
    struct copy_search search = {
        .table = table, .entry = first->address, .prologue_end = end_of_prologue(table, first)};
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        SP_FOR_EACH (step, &table->steps)
            has_changed |= follow_step(&search, step);
    }
}

struct sp_error *sp_copy_table_create(const struct sp_module *module,
                                      const struct sp_die *subprogram, uint64_t entry,
                                      struct sp_copy_table **table)
{
    SP_AUTO(sp_copy_table_destroy) struct sp_copy_table *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    bool is_whole = false;
    if (module->binary && sp_module_info(module)->arch == SP_ARCH_X86_64)
        SP_TRY(decode(new, module, subprogram, &is_whole));
    struct copy_step *first = step_at(new, entry);
    if (is_whole && first)
        follow_paths(new, first);
    else
        sp_vector_free(&new->steps);
    *table = SP_TAKE(new);
    return NULL;
}

bool sp_copy_table_has_no_tail_call(const struct sp_copy_table *table)
{
    SP_FOR_EACH (step, &table->steps) {
        bool is_jump =
            step->kind == SP_INSTRUCTION_JUMP || step->kind == SP_INSTRUCTION_CONDITIONAL_JUMP;
        if (is_jump && !step_at(table, step->target))
            return false;
    }
    return table->steps.count > 0;
}

struct sp_entry_copies sp_copy_table_at(const struct sp_copy_table *table, uint64_t address)
{
    const struct copy_step *step = step_at(table, address);
    return step ? step->before.copies : (struct sp_entry_copies){0};
}

uint64_t sp_copy_table_changing_at(const struct sp_copy_table *table, uint64_t address)
{
    const struct copy_step *step = step_at(table, address);
    return step && step->may_be_half_done ? step->written & ~(1U << SP_X86_64_SP) : 0;
}
