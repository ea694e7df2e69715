/* Registers and stack slots along one path through machine code, in terms of what the registers
 * held where the path began.
 *
 * Only what code does to keep its frame is followed: copies, adding constants, and saving and
 * loading whole words. The result of anything else is a fresh unknown, which equals only its own
 * copies. */
#pragma once

#include "analyze/disassemble/instruction.h"

/* The registers that a call preserves, as bits: rbx, rbp and r12 to r15; x19 to x29. */
#define SP_X86_64_CALLEE_SAVED UINT64_C(0xf048)
#define SP_AARCH64_CALLEE_SAVED UINT64_C(0x3ff80000)

enum {
    /* A saved stack pointer, and then what lies where it points. */
    SP_MOST_LOADS = 2,
    SP_MOST_STORES = 32,
    /* Below these come the registers, in DWARF's numbering. */
    SP_BASE_ZERO = SP_MAX_REGISTERS,
    SP_FIRST_UNKNOWN_BASE,
};

/* base + offsets[0]. After a load it is [base + offsets[0]] + offsets[1], and so on. */
struct sp_term {
    uint32_t base, loads;
    int32_t offsets[SP_MOST_LOADS + 1];
};

static inline struct sp_term sp_term_of(unsigned base)
{
    return (struct sp_term){.base = base};
}

static inline bool sp_term_is_known(struct sp_term term)
{
    return term.base < SP_FIRST_UNKNOWN_BASE;
}

static inline bool sp_terms_equal(struct sp_term a, struct sp_term b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

/* The address of a term's last load. */
static inline struct sp_term sp_term_slot(struct sp_term term)
{
    term.offsets[term.loads] = 0;
    term.loads -= term.loads != 0;
    return term;
}

/* Whether the two differ by a constant, which is then `a - b`. */
bool sp_term_distance(struct sp_term a, struct sp_term b, int64_t *distance);
bool sp_term_constant(struct sp_term term, int64_t *constant);

struct sp_stored_word {
    struct sp_term address, value;
};

struct sp_symbolic_state {
    struct sp_term registers[SP_MAX_REGISTERS];
    struct sp_stored_word stores[SP_MOST_STORES]; /* oldest first */
    uint32_t store_count, next_unknown;
    unsigned sp, fp;
    /* qhasm aligns a frame by adding the stack pointer's low bits to its size. They are taken to be
     * 0, and this is their mask. */
    uint32_t ignored_sp_bits;
};

void sp_symbolic_start(struct sp_symbolic_state *state, enum sp_arch arch);

struct sp_term sp_symbolic_unknown(struct sp_symbolic_state *state);
struct sp_term sp_symbolic_add(struct sp_symbolic_state *state, struct sp_term term,
                               int64_t addend);
/* `a + sign * b`, which is known only if `b` is a constant. */
struct sp_term sp_symbolic_sum(struct sp_symbolic_state *state, struct sp_term a, int sign,
                               struct sp_term b);
/* The word that was at the address where the path began, whatever has been stored since. */
struct sp_term sp_symbolic_contents(struct sp_symbolic_state *state, struct sp_term address);
struct sp_term sp_symbolic_load(struct sp_symbolic_state *state, struct sp_term address);
void sp_symbolic_store(struct sp_symbolic_state *state, struct sp_term address,
                       struct sp_term value);
void sp_symbolic_set(struct sp_symbolic_state *state, unsigned number, struct sp_term value);

/* How an instruction leaves a routine, if it does. */
struct sp_step {
    struct sp_instruction instruction;
    bool is_linkage_jump;          /* as in a PLT, so certainly a tail call */
    struct sp_term return_address; /* for a return or an indirect jump that is a tail call */
};

/* Each runs the instruction at the start of `code`. A call counts as having returned. A return or a
 * jump changes nothing. */
struct sp_step sp_x86_64_step(struct sp_symbolic_state *state, struct sp_bytes code,
                              uint64_t address);
struct sp_step sp_aarch64_step(struct sp_symbolic_state *state, struct sp_bytes code,
                               uint64_t address);
