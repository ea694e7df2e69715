/* From a raw symbol to the names that people read. */
#pragma once

#include "analyze/symbolize/symbolizer.h"
#include "formats/base/arena.h"

/* Whether it is a C++, Rust or D symbol. */
bool sp_is_mangled(const char *symbol);

/* The length without "@VERSION" and what compilers add to parts and clones, such as ".isra.0". */
size_t sp_symbol_stem_length(const char *symbol);

/* Whether a C++ symbol is of something static or in an anonymous namespace. */
bool sp_has_internal_linkage(const char *symbol);

/* Sets `function` and `signature`. What cannot be demangled stays as it is, without its suffixes.
 */
SP_MUST_CHECK struct sp_error *sp_demangle(const char *symbol, struct sp_arena *arena,
                                           struct sp_function_name *name);

/* Sets `function` as Go's tracebacks print it. */
SP_MUST_CHECK struct sp_error *sp_name_as_go_does(const char *symbol, struct sp_arena *arena,
                                                  struct sp_function_name *name);

/* Moves the text to the arena, and empties the buffer. */
SP_MUST_CHECK struct sp_error *sp_keep_name(struct sp_buffer *text, struct sp_arena *arena,
                                            const char **kept);
