/* Finds the frame of code that has no CFI, by running its instructions symbolically.
 *
 * The first search goes from the PC to a return: what the code does on the way out tells where the
 * caller's registers are. It needs no start of the routine, and has no trouble with jump tables or
 * realigned stacks. Where no way out is found, as in a loop without end or before a call of exit, a
 * second search goes from the routine's start to the PC, and the effects are undone.
 *
 * The one thing that the code does not tell is whether a call returns. So the paths with the fewest
 * calls come first, and a path must leave the stack aligned for its calls. */
#pragma once

#include "analyze/disassemble/symbolic.h"

/* A segment of machine code, for x86-64 or aarch64. */
struct sp_text {
    enum sp_arch arch;
    uint64_t address;
    struct sp_bytes bytes;
};

/* What the text holds from an address on; nothing if it lies outside. */
struct sp_bytes sp_text_from(const struct sp_text *text, uint64_t address);

struct sp_routine {
    uint64_t start, end; /* equal if they are not known */
    bool is_fragment;    /* its start is no entry: the cold part of a function */
};

enum sp_frame_finding {
    SP_FRAME_NOT_FOUND,
    SP_FRAME_FOUND,
    SP_FRAME_OUTERMOST, /* the code has cleared the frame pointer, as a thread's first frame does */
};

/* The caller's registers, in terms of those at the PC. The entries for the PC, the stack pointer
 * and the registers that a call preserves are meaningful, and the last kind may be unknown. */
struct sp_found_frame {
    uint32_t finding; /* enum sp_frame_finding */
    /* The return address and the stack pointer may lie higher by up to this much. */
    uint32_t padding;
    struct sp_term registers[SP_MAX_REGISTERS];
};

/* `pc` is a return address unless `is_exact`. */
SP_MUST_CHECK struct sp_error *sp_find_frame(const struct sp_text *text, struct sp_routine routine,
                                             uint64_t pc, bool is_exact,
                                             struct sp_found_frame *frame);

/* Whether the code from the routine's start on returns from a frame that it has not built, and so
 * continues some other routine. */
SP_MUST_CHECK struct sp_error *sp_starts_inside_frame(const struct sp_text *text,
                                                      struct sp_routine routine, bool *is_inside);
