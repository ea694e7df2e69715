/* What the name of a piece of generated code says. A runtime compiles a function several times, in
 * tiers, and marks each version in its name. Without the mark, they are one function. */
#pragma once

#include "formats/base/buffer.h"

/* Appends the name without its tier:
 *   V8    "JS:*leaf /app/main.js:1:14"     becomes "JS:leaf /app/main.js:1:14"
 *   .NET  "void [app] A::B()[QuickJitted]" becomes "void [app] A::B()"
 * The JVM gives all tiers one name. */
void sp_jit_append_function(struct sp_buffer *function, const char *name);

/* Where the function is defined, if its name says so, as those of V8 and CPython do. */
struct sp_jit_script {
    struct sp_bytes path; /* part of the name; empty if it has none */
    uint32_t line;        /* 0 if unknown */
};
struct sp_jit_script sp_jit_script_in(const char *name);
