/* Numbers distinct code files from 0, by their contents and not by where the struct lies. */
#pragma once

#include "analyze/include/spoolprof/symbolize.h"
#include "formats/base/interner.h"

/* Zeroed, it is empty. */
struct sp_code_file_table {
    SP_VECTOR(const struct sp_code_file *) files; /* copies, which never move */
    struct sp_interner keys;
    struct sp_buffer key;
    struct sp_arena copies;
};

/* It allocates nothing for a file that it has. */
SP_MUST_CHECK struct sp_error *sp_code_file_table_add(struct sp_code_file_table *table,
                                                      const struct sp_code_file *file,
                                                      uint32_t *number);
void sp_code_file_table_free(struct sp_code_file_table *table);
