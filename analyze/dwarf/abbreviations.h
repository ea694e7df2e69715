/* .debug_abbrev, prepared so that an entry of no interest is skipped in one step. */
#pragma once

#include "analyze/dwarf/form.h"
#include "formats/base/arena.h"

/* The attributes that naming code needs. Those with several spellings have one field. */
enum sp_die_field {
    SP_DIE_NAME,
    SP_DIE_LINKAGE_NAME,
    SP_DIE_ORIGIN, /* the abstract origin, or else the specification */
    SP_DIE_TYPE,
    SP_DIE_EXTERNAL,
    SP_DIE_ARTIFICIAL,
    SP_DIE_LOW_PC,
    SP_DIE_HIGH_PC,
    SP_DIE_RANGES,
    SP_DIE_DECL_FILE,
    SP_DIE_DECL_LINE,
    SP_DIE_DECL_COLUMN,
    SP_DIE_CALL_FILE,
    SP_DIE_CALL_LINE,
    SP_DIE_LANGUAGE,
    SP_DIE_STMT_LIST,
    SP_DIE_COMP_DIR,
    SP_DIE_DWO_NAME,
    SP_DIE_DWO_ID,
    SP_DIE_ADDR_BASE,
    SP_DIE_STR_OFFSETS_BASE,
    SP_DIE_RANGES_BASE,
    SP_DIE_FIELD_COUNT,
};

/* What a walk can ask for. */
enum sp_die_kind {
    SP_DIE_ANY = 1,
    SP_DIE_FUNCTION_CODE = 2, /* a function with addresses */
    SP_DIE_INLINED_CODE = 4,
    SP_DIE_SCOPE = 8, /* a function, namespace or type that can be part of a qualified name */
};

struct sp_attribute_layout {
    int64_t constant; /* of DW_FORM_implicit_const */
    uint32_t form;
    uint16_t name; /* DW_AT_... */
    uint8_t size;  /* or SP_FORM_SIZE_VARIES */
    uint8_t field; /* SP_DIE_FIELD_COUNT if it is of no interest */
};

struct sp_abbreviation {
    uint64_t code;
    const struct sp_attribute_layout *attributes;
    uint32_t attribute_count;
    uint32_t fixed_count, fixed_size; /* of the attributes before the first whose size varies */
    uint32_t fields;                  /* a bit for each that is present */
    uint16_t tag;
    uint8_t kinds;
    bool has_children;
};

struct sp_abbreviations {
    const struct sp_abbreviation *items; /* sorted by code */
    size_t count;
    bool describes_types; /* false for -g1 and -gline-tables-only */
};

/* A damaged table gives the entries before the damage. */
SP_MUST_CHECK struct sp_error *sp_abbreviations_read(struct sp_cursor *cursor,
                                                     struct sp_dwarf_format format,
                                                     struct sp_arena *arena,
                                                     struct sp_abbreviations *table);

const struct sp_abbreviation *sp_abbreviations_search(const struct sp_abbreviations *table,
                                                      uint64_t code);

static inline const struct sp_abbreviation *
sp_abbreviations_find(const struct sp_abbreviations *table, uint64_t code)
{
    if (SP_LIKELY(code - 1 < table->count && table->items[code - 1].code == code))
        return &table->items[code - 1];
    return sp_abbreviations_search(table, code);
}
