/* Debugging information entries: reading one, walking many, and the addresses that one covers. */
#pragma once

#include "analyze/dwarf/spans.h"
#include "analyze/dwarf/unit.h"

struct sp_die {
    struct sp_unit *unit;
    uint64_t offset, end; /* of the entry itself; its children follow */
    uint32_t fields;
    uint16_t tag;
    bool has_children;
    struct sp_dwarf_value values[SP_DIE_FIELD_COUNT]; /* only those in `fields` are set */
};

/* The unit must be loaded. False if no entry is there. */
bool sp_die_read(struct sp_unit *unit, uint64_t offset, struct sp_die *die);

static inline bool sp_die_has(const struct sp_die *die, enum sp_die_field field)
{
    return die->fields >> field & 1;
}

/* 0 and NULL for what is absent. */
static inline uint64_t sp_die_number(const struct sp_die *die, enum sp_die_field field)
{
    return sp_die_has(die, field) ? die->values[field].number : 0;
}
const char *sp_die_string(const struct sp_die *die, enum sp_die_field field);

/* Tells the entry from those of every unit and file. */
static inline uint64_t sp_die_key(const struct sp_die *die)
{
    return (uintptr_t)die->unit->dwarf->sections.info.data + die->offset;
}

/* Reads the entry that a field refers to. `target` may be `die`. */
SP_MUST_CHECK struct sp_error *sp_die_follow(const struct sp_die *die, enum sp_die_field field,
                                             struct sp_die *target, bool *found);

/* Any attribute, by its DW_AT_ name. This reads the entry again, so it is slower than a field. */
bool sp_die_attribute(const struct sp_die *die, unsigned name, struct sp_dwarf_value *value);
/* Reads the entry that such an attribute refers to. `target` may be `die`. */
SP_MUST_CHECK struct sp_error *sp_die_follow_value(const struct sp_die *die,
                                                   struct sp_dwarf_value reference,
                                                   struct sp_die *target, bool *found);
/* The bytes of a block or an expression. False for any other form. */
bool sp_die_block(const struct sp_die *die, struct sp_dwarf_value value, struct sp_bytes *bytes);

/* Adds the ranges that the linker kept, each with `value`. */
SP_MUST_CHECK struct sp_error *sp_die_add_ranges(const struct sp_die *die, uint64_t value,
                                                 sp_spans *spans);

/* Goes through all that is below an entry, parents first. */
struct sp_die_walk {
    struct sp_unit *unit;
    struct sp_cursor cursor;
    size_t next_depth;
    size_t depth; /* of the last entry given; a child of the start has 1 */
    /* The least depth passed on the way to it: no earlier entry that deep is its ancestor. */
    size_t least_depth;
};

struct sp_die_walk sp_die_walk_below(const struct sp_die *die);
/* Gives the next entry of any of these sp_die_kinds. */
bool sp_die_walk_next(struct sp_die_walk *walk, unsigned kinds, struct sp_die *die);
