/* Names the addresses of one module. One thread at a time may use a symbolizer. The answer for an
 * address does not depend on what was asked before. */
#pragma once

#include "analyze/dwarf/spans.h"
#include "analyze/module/module.h"
#include "formats/base/vector.h"

struct sp_symbolizer;

/* Frames are of one function if their module and all of this are equal. */
struct sp_function_name {
    const char *function;  /* never NULL */
    const char *signature; /* demangled with its parameters; NULL for a C name */
    const char *file;      /* where it is defined; NULL if unknown */
    uint32_t line;         /* 0 if unknown */
    uint64_t place;        /* 0, unless only an address tells same-named statics apart */
};

/* The strings live as long as the symbolizer. */
struct sp_named_frame {
    struct sp_function_name name;
    const char *symbol; /* the raw name, or NULL */
    const char *file;   /* NULL if unknown */
    uint32_t line;      /* 0 if unknown */
    bool unnamed;       /* the name is module+0xSTART */
};

typedef SP_VECTOR(struct sp_named_frame) sp_named_frames;

/* Reads the symbols and opens the DWARF, which takes time. The module must outlive it. */
SP_MUST_CHECK struct sp_error *sp_symbolizer_create(const struct sp_module *module,
                                                    struct sp_symbolizer **created);
void sp_symbolizer_destroy(struct sp_symbolizer *self);
SP_DEFINE_AUTO(struct sp_symbolizer, sp_symbolizer_destroy)

/* Appends at least one frame, innermost first. All but the last are inlined. */
SP_MUST_CHECK struct sp_error *sp_symbolizer_resolve(struct sp_symbolizer *self, uint64_t address,
                                                     sp_named_frames *frames);

/* The piece of code that holds the address, by its symbol, Go's table or its call frame
 * information. It is empty if none of them knows. */
SP_MUST_CHECK struct sp_error *sp_symbolizer_extent(struct sp_symbolizer *self, uint64_t address,
                                                    struct sp_span *extent);

/* The function that starts at the address, or that a slot of the GOT there leads to; else NULL. */
SP_MUST_CHECK struct sp_error *
sp_symbolizer_name_reference(struct sp_symbolizer *self, uint64_t address, const char **function);

/* What the names come from, for those who read more of the DWARF. */
struct sp_code_index *sp_symbolizer_code(struct sp_symbolizer *self);
const struct sp_symbol_table *sp_symbolizer_symbols(const struct sp_symbolizer *self);

/* What could not be read so far (a .dwp, a missing .dwo or dwz file) and the remedy; else NULL. */
const char *sp_symbolizer_problem(const struct sp_symbolizer *self);
