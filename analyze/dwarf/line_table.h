/* The inside of a line table, shared by the reader of its header and of its program. */
#pragma once

#include "analyze/dwarf/lines.h"
#include "analyze/dwarf/spans.h"

struct sp_line_file {
    const char *name;
    uint64_t directory;
    const char *path; /* once it was asked for */
};

struct sp_line_row {
    uint32_t offset; /* from the start of its sequence */
    uint32_t file, line;
};

typedef SP_VECTOR(struct sp_line_file) sp_line_files;

struct sp_line_table {
    sp_line_files directories, files;
    struct sp_cursor program;
    const uint8_t *operand_counts; /* of the standard opcodes, from 1 */
    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;

    bool has_run, keeps_every_row;
    SP_VECTOR(struct sp_line_row) rows;
    sp_spans sequences; /* the value is the first row in the upper half, and the count below */
};

/* Reads the header, the first time. `*unit` becomes the one that has the table, in `lines`. */
SP_MUST_CHECK struct sp_error *sp_unit_open_lines(struct sp_unit **unit);
