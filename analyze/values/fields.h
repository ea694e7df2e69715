/* What can be shown of a parameter. An integer, a boolean, an enum or a pointer is one field, and a
 * small struct has one for each such member. Other types have none. */
#pragma once

#include "analyze/dwarf/die.h"
#include "formats/profile/argument.h"

enum {
    SP_LARGEST_STRUCT = 32,
    SP_MOST_FIELDS = 8, /* of one parameter */
};

struct sp_enumerator {
    uint64_t value;
    const char *name;
};

struct sp_argument_field {
    const char *name; /* "n", or "rows.length" */
    const char *type;
    enum sp_scalar_kind kind;
    uint32_t offset, size; /* in the parameter */
    bool is_signed, is_const, is_member;
    const struct sp_enumerator *enumerators;
    size_t enumerator_count;
};

struct sp_argument_fields {
    struct sp_argument_field items[SP_MOST_FIELDS];
    size_t count;
};

/* `parameter` is the entry that has the type. Names and enumerators go in the arena. */
SP_MUST_CHECK struct sp_error *sp_fields_of(const struct sp_die *parameter, const char *name,
                                            struct sp_arena *arena,
                                            struct sp_argument_fields *fields);

/* The low `size` bytes, extended to 64 bits. */
uint64_t sp_field_extend(const struct sp_argument_field *field, uint64_t bits);

/* NULL if the value is none of the enum's own, as when flags are combined. */
const char *sp_field_enumerator(const struct sp_argument_field *field, uint64_t value);
