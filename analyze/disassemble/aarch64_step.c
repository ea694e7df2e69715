/* What an aarch64 instruction does to a symbolic state. The encodings are those of the Arm
 * Architecture Reference Manual's chapter C4.
 *
 * Rare ways of writing a general register, such as moves from vectors, are not followed. No frame
 * is kept by them, and code saves a register that it must preserve before it writes to it. */
#include "analyze/disassemble/aarch64.h"
#include "analyze/disassemble/symbolic.h"

enum {
    WORD = 8,
    SP_OR_ZERO = 31,
    LINKAGE_REGISTER = 17, /* a PLT jumps through it */
};

static unsigned destination_of(uint32_t word)
{
    return sp_bit_field(word, 0, 5);
}

static unsigned source_of(uint32_t word)
{
    return sp_bit_field(word, 5, 5);
}

static bool has_bit(uint32_t word, unsigned bit)
{
    return sp_bit_field(word, bit, 1);
}

/* For the operands in which number 31 is the zero register. */
static struct sp_term read_general(const struct sp_symbolic_state *state, unsigned number)
{
    return number == SP_OR_ZERO ? sp_term_of(SP_BASE_ZERO) : state->registers[number];
}

static void write_general(struct sp_symbolic_state *state, unsigned number, struct sp_term value)
{
    if (number != SP_OR_ZERO)
        sp_symbolic_set(state, number, value);
}

static struct sp_term constant(struct sp_symbolic_state *state, int64_t value)
{
    return sp_symbolic_add(state, sp_term_of(SP_BASE_ZERO), value);
}

/* The forms of add and sub that can name the stack pointer. */
static void add_or_subtract(struct sp_symbolic_state *state, uint32_t word, struct sp_term operand)
{
    bool is_wide = has_bit(word, 31), subtracts = has_bit(word, 30), sets_flags = has_bit(word, 29);
    struct sp_term result = sp_symbolic_unknown(state);
    if (is_wide)
        result =
            sp_symbolic_sum(state, state->registers[source_of(word)], subtracts ? -1 : 1, operand);
    if (sets_flags)
        write_general(state, destination_of(word), result);
    else
        sp_symbolic_set(state, destination_of(word), result);
}

/* movz and movk build the size of a large frame. */
static void move_wide(struct sp_symbolic_state *state, uint32_t word)
{
    enum {
        MOVZ = 2,
        MOVK = 3
    };
    unsigned operation = sp_bit_field(word, 29, 2), shift = 16 * sp_bit_field(word, 21, 2);
    uint64_t bits = (uint64_t)sp_bit_field(word, 5, 16) << shift, field = UINT64_C(0xffff) << shift;
    struct sp_term result = sp_symbolic_unknown(state);
    int64_t old;
    if (operation == MOVZ)
        result = constant(state, (int64_t)bits);
    else if (operation == MOVK && sp_term_constant(read_general(state, destination_of(word)), &old))
        result = constant(state, (int64_t)(((uint64_t)old & ~field) | bits));
    write_general(state, destination_of(word), result);
}

static void process_data(struct sp_symbolic_state *state, uint32_t word)
{
    struct sp_term second = read_general(state, sp_bit_field(word, 16, 5));
    if ((word & 0x1f800000) == 0x11000000) { /* add or sub, immediate */
        int64_t immediate = sp_bit_field(word, 10, 12) << (has_bit(word, 22) ? 12 : 0);
        add_or_subtract(state, word, constant(state, immediate));
    } else if ((word & 0x1fe00000) == 0x0b200000) { /* add or sub, extended register */
        bool is_shifted = sp_bit_field(word, 10, 3);
        add_or_subtract(state, word, is_shifted ? sp_symbolic_unknown(state) : second);
    } else if ((word & 0x1f800000) == 0x12800000) {
        move_wide(state, word);
    } else if ((word & 0xffe0ffe0) == 0xaa0003e0) { /* mov */
        write_general(state, destination_of(word), second);
    } else if ((word & 0x1f800000) == 0x12000000 && sp_bit_field(word, 29, 2) != 3) {
        /* A logical immediate that sets no flags, which can align the stack pointer. */
        sp_symbolic_set(state, destination_of(word), sp_symbolic_unknown(state));
    } else if ((word & 0x1fe00000) != 0x1a400000) { /* ccmp writes only the flags */
        write_general(state, destination_of(word), sp_symbolic_unknown(state));
    }
}

enum indexing {
    BY_OFFSET = 0,
    POST_INDEX = 1,
    PRE_INDEX = 3,
};

struct transfer {
    unsigned base, registers[2], count;
    int64_t offset;
    enum indexing indexing;
    bool loads, is_general, is_whole_word;
};

static void run_transfer(struct sp_symbolic_state *state, struct transfer transfer)
{
    struct sp_term base = state->registers[transfer.base];
    struct sp_term moved = sp_symbolic_add(state, base, transfer.offset);
    struct sp_term address = transfer.indexing == POST_INDEX ? base : moved;
    for (unsigned i = 0; transfer.is_general && i < transfer.count; i++) {
        unsigned number = transfer.registers[i];
        struct sp_term slot = sp_symbolic_add(state, address, (int64_t)i * WORD);
        if (transfer.loads && transfer.is_whole_word)
            write_general(state, number, sp_symbolic_load(state, slot));
        else if (transfer.loads)
            write_general(state, number, sp_symbolic_unknown(state));
        else if (transfer.is_whole_word)
            sp_symbolic_store(state, slot, read_general(state, number));
    }
    if (transfer.indexing == POST_INDEX || transfer.indexing == PRE_INDEX)
        sp_symbolic_set(state, transfer.base, moved);
}

static struct transfer pair_transfer(uint32_t word)
{
    unsigned size = sp_bit_field(word, 30, 2);
    bool is_vector = has_bit(word, 26);
    int64_t bytes = is_vector ? 4 << size : 4 << (size / 2);
    return (struct transfer){.base = source_of(word),
                             .registers = {destination_of(word), sp_bit_field(word, 10, 5)},
                             .count = 2,
                             .offset = sp_signed_bit_field(word, 15, 7) * bytes,
                             .indexing = sp_bit_field(word, 23, 2),
                             .loads = has_bit(word, 22),
                             .is_general = !is_vector,
                             .is_whole_word = bytes == WORD};
}

static struct transfer single_transfer(uint32_t word)
{
    unsigned size = sp_bit_field(word, 30, 2), operation = sp_bit_field(word, 22, 2);
    bool is_prefetch = size == 3 && operation == 2;
    struct transfer transfer = {.base = source_of(word),
                                .registers = {destination_of(word)},
                                .count = 1,
                                .loads = operation != 0,
                                .is_general = !has_bit(word, 26) && !is_prefetch,
                                .is_whole_word = size == 3};
    if (has_bit(word, 24)) {
        transfer.offset = sp_bit_field(word, 10, 12) << size;
    } else if (has_bit(word, 21)) { /* indexed by a register, or atomic */
        transfer.is_whole_word = false;
    } else {
        transfer.offset = sp_signed_bit_field(word, 12, 9);
        transfer.indexing = sp_bit_field(word, 10, 2);
    }
    return transfer;
}

/* ld1 to ld4 and st1 to st4 of whole registers, which then move their base. */
static void move_past_vectors(struct sp_symbolic_state *state, uint32_t word)
{
    static const uint8_t counts[16] = {
        [0] = 4, [2] = 4, [4] = 3, [6] = 3, [7] = 1, [8] = 2, [10] = 2};
    unsigned step_register = sp_bit_field(word, 16, 5);
    int64_t bytes = (int64_t)counts[sp_bit_field(word, 12, 4)] * (has_bit(word, 30) ? 16 : 8);
    struct sp_term step =
        step_register == SP_OR_ZERO ? constant(state, bytes) : state->registers[step_register];
    sp_symbolic_set(state, source_of(word),
                    sp_symbolic_sum(state, state->registers[source_of(word)], 1, step));
}

static void run_plain(struct sp_symbolic_state *state, uint32_t word)
{
    if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000)
        process_data(state, word);
    else if ((word & 0x3a000000) == 0x28000000)
        run_transfer(state, pair_transfer(word));
    else if ((word & 0x3a000000) == 0x38000000)
        run_transfer(state, single_transfer(word));
    else if ((word & 0xbfa00000) == 0x0c800000)
        move_past_vectors(state, word);
    else if ((word & 0xbfa00000) == 0x0d800000 || (word & 0xbfa00000) == 0x0da00000) /* one lane */
        sp_symbolic_set(state, source_of(word), sp_symbolic_unknown(state));
    else if ((word & 0xffa0f800) == 0x04205000) /* SVE's addvl and addpl */
        sp_symbolic_set(state, destination_of(word), sp_symbolic_unknown(state));
}

struct sp_step sp_aarch64_step(struct sp_symbolic_state *state, struct sp_bytes code,
                               uint64_t address)
{
    struct sp_step step = {.instruction = sp_instruction_decode(SP_ARCH_AARCH64, code, address),
                           .return_address = state->registers[SP_AARCH64_LR]};
    if (step.instruction.kind == SP_INSTRUCTION_INVALID)
        return step;
    uint32_t word;
    memcpy(&word, code.data, sizeof word);
    switch (step.instruction.kind) {
    case SP_INSTRUCTION_PLAIN:
        run_plain(state, word);
        break;
    case SP_INSTRUCTION_CALL:
        sp_symbolic_set(state, SP_AARCH64_LR, sp_symbolic_unknown(state));
        break;
    case SP_INSTRUCTION_RETURN:
        /* retaa and retab have 31 in this field, and mean the link register. */
        if (source_of(word) != SP_OR_ZERO)
            step.return_address = state->registers[source_of(word)];
        break;
    case SP_INSTRUCTION_JUMP:
        step.is_linkage_jump = !step.instruction.has_target && source_of(word) == LINKAGE_REGISTER;
        break;
    default:
        break;
    }
    return step;
}
