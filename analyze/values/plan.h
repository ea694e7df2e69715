/* A plan says how to read arguments at one code address. It has all that the DWARF tells, so a
 * sample needs only its registers and stack. It never changes, and any thread may use it.
 *
 * A frame matters in two ways. If its function matches, or one that is inlined there, the plan
 * says where the parameters are now. And any frame may be the caller of one that matches, so the
 * plan says what its call passes. */
#pragma once

#include "analyze/unwind/sites.h"
#include "analyze/values/entry_copies.h"
#include "analyze/values/fields.h"
#include "analyze/values/pieces.h"

struct sp_planned_field {
    struct sp_argument_field field;
    uint32_t level;    /* of the frame among those at the address; the innermost has 0 */
    uint32_t position; /* among the frame's fields */
    /* Where it is now, and where it was when the function was entered. Either may be NULL. */
    const struct sp_piece *now, *on_entry;
    /* Only in the caller's frame is it sure to have been stored. */
    bool must_be_above_cfa;
};

struct sp_passed_register {
    int number;
    const struct sp_piece *value;
};

struct sp_planned_call {
    /* What is called, as far as each of these is known. */
    uint64_t target;                     /* in the same file, from the instruction; else 0 */
    const char *target_name;             /* or NULL */
    const struct sp_piece *target_value; /* or NULL */
    const struct sp_passed_register *registers;
    size_t register_count;
};

struct sp_argument_plan {
    uint32_t frame_count; /* with the inlined ones */
    const struct sp_planned_field *fields;
    size_t field_count;
    struct sp_planned_call call;
    struct sp_entry_copies copies;
    uint64_t changing_registers; /* in the middle of the instruction, as bits */

    /* Of the function that has the code. */
    uint64_t entry;
    const char *public_name; /* by which other files call it, or NULL */
    bool is_entered_once;    /* no tail calls lead back to it */
};

/* All threads share one planner. */
struct sp_planner;

/* `pattern` is as formats/base/name_pattern.h says, and a usage error if it is malformed. */
SP_MUST_CHECK struct sp_error *sp_planner_create(const char *pattern, struct sp_planner **planner);
void sp_planner_destroy(struct sp_planner *planner);

/* `bias` is what the process adds to the addresses of the site's file. The plan lasts as long as
 * the planner. */
SP_MUST_CHECK struct sp_error *sp_planner_plan(struct sp_planner *planner,
                                               const struct sp_address_space *space,
                                               const struct sp_site *site, uint64_t bias,
                                               const struct sp_argument_plan **plan);
