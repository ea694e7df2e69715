/* The table of functions and lines that Go's runtime keeps even in a stripped binary. It is read
 * as Go 1.18 and later write it. */
#pragma once

#include "analyze/elf/file.h"

struct sp_go_table {
    uint64_t function_count; /* 0 without a table */
    uint64_t text_start;
    uint8_t instruction_size;
    struct sp_bytes names, unit_files, file_names, programs, functions;
};

struct sp_go_place {
    const char *function;
    const char *file; /* or NULL */
    uint32_t line;
    int32_t stack_size;  /* how far the function has moved the stack pointer; -1 if unknown */
    uint64_t start, end; /* of the function, with the padding after it */
};

/* False if it is not a Go binary. One whose table cannot be read gives an empty table. */
bool sp_go_table_open(const struct sp_elf_file *binary, struct sp_go_table *table);

/* The file and line are those of the innermost inlined code, and the function is the outermost. */
bool sp_go_table_find(const struct sp_go_table *table, uint64_t address, struct sp_go_place *place);
