/* The units of one file's DWARF, versions 2 to 5, read on demand from bytes in memory. What is
 * malformed reads as absent, and sets `damaged`. For one thread.
 *
 * libdw is not used for this: it opens split and dwz files by itself, wherever a stranger's DWARF
 * points, and cannot be handed them from a bundle. */
#pragma once

#include "analyze/dwarf/abbreviations.h"
#include "formats/base/map.h"
#include "formats/base/vector.h"

struct sp_dwarf_sections {
    struct sp_bytes info, abbrev, str, str_offsets, line, line_str, addr, ranges, rnglists, aranges;
    struct sp_bytes loc, loclists; /* large, so read only for those who ask */
};

struct sp_unit {
    struct sp_dwarf *dwarf;
    uint64_t offset, root_offset, end; /* in .debug_info */
    uint64_t abbreviations_offset;
    struct sp_dwarf_format format;
    uint8_t type;
    uint64_t dwo_id;
    struct sp_unit *skeleton; /* of a split unit: it has the addresses and lines */
    struct sp_line_table *lines;

    /* Set by sp_unit_load. */
    const struct sp_abbreviations *abbreviations;
    const char *directory, *dwo_name; /* or NULL */
    uint64_t base_address, addr_base, str_offsets_base, ranges_base, lines_offset;
    uint32_t language; /* 0 if it is not stated */
    bool has_lines;
};

struct sp_dwarf {
    struct sp_dwarf_sections sections;
    struct sp_dwarf *supplement;   /* the dwz file, or NULL */
    uint64_t code_start, code_end; /* what starts outside was discarded by the linker */
    SP_VECTOR(struct sp_unit) units;
    struct sp_map abbreviation_tables, line_tables;
    struct sp_arena arena;
    uint64_t allowance;        /* bytes of tables and lists that may still be read */
    bool keeps_every_line_row; /* also those that stay on their line */
    bool damaged;
};

/* Any number of entries can point into one table, so a small file could take all memory. This
 * charges for bytes that were read, and is false once far more were read than the file has. */
static inline bool sp_dwarf_spend(struct sp_dwarf *dwarf, uint64_t bytes)
{
    dwarf->allowance -= SP_MIN(dwarf->allowance, bytes);
    dwarf->damaged |= !dwarf->allowance;
    return dwarf->allowance;
}

/* Reads only the headers of the units. The sections must outlive it. */
SP_MUST_CHECK struct sp_error *sp_dwarf_create(const struct sp_dwarf_sections *sections,
                                               struct sp_dwarf **dwarf);
void sp_dwarf_destroy(struct sp_dwarf *dwarf);
SP_DEFINE_AUTO(struct sp_dwarf, sp_dwarf_destroy)

/* The unit that holds an offset in .debug_info, or NULL. */
struct sp_unit *sp_dwarf_unit_at(const struct sp_dwarf *dwarf, uint64_t offset);

/* Reads the abbreviations and the root entry, the first time. */
SP_MUST_CHECK struct sp_error *sp_unit_load(struct sp_unit *unit);

/* Joins the skeleton's split unit to it, if `dwarf` has that. Otherwise `*split` is NULL. */
SP_MUST_CHECK struct sp_error *
sp_dwarf_join_split_unit(struct sp_dwarf *dwarf, struct sp_unit *skeleton, struct sp_unit **split);

/* Narrows the sections of a .dwp file to one unit, by .debug_cu_index. False if it is not there. */
bool sp_dwarf_select_from_package(struct sp_bytes index, uint64_t dwo_id,
                                  struct sp_dwarf_sections *sections);

/* NULL if the value is no string, or is in a file that is missing. `inline_section` is the one from
 * which the value was read. */
const char *sp_unit_string(const struct sp_unit *unit, struct sp_dwarf_value value,
                           struct sp_bytes inline_section);

/* An entry of .debug_addr, or 0. */
uint64_t sp_unit_indexed_address(const struct sp_unit *unit, uint64_t index);
/* False if the value is no address. */
bool sp_unit_address(const struct sp_unit *unit, struct sp_dwarf_value value, uint64_t *address);

/* Whether a range is of code that the linker kept. */
static inline bool sp_unit_kept_range(const struct sp_unit *unit, uint64_t start, uint64_t end)
{
    const struct sp_dwarf *dwarf = (unit->skeleton ? unit->skeleton : unit)->dwarf;
    return start < end && start >= dwarf->code_start && start < dwarf->code_end;
}
