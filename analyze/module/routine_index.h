/* The routine that holds an address for which there is no CFI. A symbol with a size gives it, or
 * Go's table. Any other code lies in a gap between the functions that symbols and CFI describe, and
 * that gap's instructions are read. An index serves one thread at a time. */
#pragma once

#include "analyze/disassemble/routines.h"
#include "analyze/dwarf/frame_index.h"
#include "analyze/module/go_table.h"
#include "analyze/module/symbol_table.h"
#include "formats/base/map.h"

struct sp_routine_index {
    const struct sp_module *module;
    const struct sp_symbol_table *symbols;
    struct sp_go_table go_table;
    bool is_go;

    struct sp_frame_index frames;
    struct sp_section_copies copies;
    bool has_frames;
    struct sp_map gaps; /* by their start: struct sp_routines */
};

/* The module and the symbols must outlive it. */
void sp_routine_index_open(struct sp_routine_index *index, const struct sp_module *module,
                           const struct sp_symbol_table *symbols);
/* Takes a zeroed one too. */
void sp_routine_index_free(struct sp_routine_index *index);

/* The raw name of the Go function at an address, or NULL. */
const char *sp_routine_index_go_name(const struct sp_routine_index *index, uint64_t address);

/* The range of the CFI entry that holds the address; an empty one if there is none. */
SP_MUST_CHECK struct sp_error *sp_routine_index_frame(struct sp_routine_index *index,
                                                      uint64_t address, struct sp_span *range);

/* `*routine` is empty if the code cannot be read. */
SP_MUST_CHECK struct sp_error *sp_routine_index_find(struct sp_routine_index *index,
                                                     uint64_t address, struct sp_routine *routine);

/* The executable segment that holds the address. False if there is none that can be decoded. */
bool sp_module_text(const struct sp_module *module, uint64_t address, struct sp_text *text);
