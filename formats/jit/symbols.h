/* Generated code, as runtimes describe it in a perf map or a jitdump. Both parsers take what they
 * can from any bytes, and fail only without memory. Symbols point into those bytes. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/base/vector.h"

struct sp_jit_symbol {
    uint64_t start, size; /* not empty, and the end does not wrap */
    uint64_t time_ns;     /* it was not there before; 0 if unknown */
    const char *name;
    struct sp_bytes lines; /* for sp_jit_symbol_line */
    uint64_t lines_origin; /* the address that stands for `start` in `lines` */
    /* An .eh_frame without its terminator, as if loaded at start + size rounded up to 8. */
    struct sp_bytes eh_frame;
};

/* In the order of the file. Free `items`. */
typedef SP_VECTOR(struct sp_jit_symbol) sp_jit_symbols;

/* Lines of "START SIZE NAME" in hex. Skips any other line, and an unfinished last one. Each newline
 * in `text` becomes a NUL. */
SP_MUST_CHECK struct sp_error *sp_perf_map_parse(char *text, size_t size, sp_jit_symbols *symbols);

/* Stops at the first record that is cut or malformed. Code that moves gives a symbol for each
 * place. The machine code itself may be missing from the records, as it is in a spool. */
SP_MUST_CHECK struct sp_error *sp_jitdump_parse(struct sp_bytes dump, sp_jit_symbols *symbols);

/* NULL and 0 where unknown. A line without a file is in the symbol's own script. */
void sp_jit_symbol_line(const struct sp_jit_symbol *symbol, uint64_t address, const char **file,
                        uint32_t *line);

static inline bool sp_jit_symbol_is_sound(const struct sp_jit_symbol *symbol)
{
    return symbol->size && symbol->size <= UINT64_MAX - symbol->start && symbol->name[0];
}
