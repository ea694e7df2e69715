/* The distinct things that were mapped. Each file is opened once, when a stack first needs it. */
#pragma once

#include "analyze/module/module.h"
#include "analyze/process/runtime.h"
#include "formats/base/interner.h"

struct sp_binary {
    uint32_t number;              /* dense, from 0 */
    struct sp_map_record mapping; /* its path, identity and flags */
    bool anonymous;               /* memory that no ELF file backs */
    enum sp_runtime runtime;
    struct sp_module *module; /* NULL until it is opened, and for anonymous memory */
};

/* Zeroed but for `search`, it is empty. */
struct sp_binaries {
    struct sp_module_search search;
    struct sp_interner keys;
    struct sp_arena storage;
    SP_VECTOR(struct sp_binary *) all;
};

SP_MUST_CHECK struct sp_error *sp_binaries_intern(struct sp_binaries *binaries,
                                                  const struct sp_map_record *mapping,
                                                  struct sp_binary **binary);
SP_MUST_CHECK struct sp_error *sp_binaries_open(struct sp_binaries *binaries,
                                                struct sp_binary *binary);
/* Whether an attached file, had it come in time, might have served a binary that is open. */
bool sp_binaries_could_use(const struct sp_binaries *binaries, const struct sp_file_record *file);
void sp_binaries_free(struct sp_binaries *binaries);

/* Whether it is open, and its file was found. */
static inline bool sp_binary_is_readable(const struct sp_binary *binary)
{
    return binary->module && sp_module_info(binary->module)->found;
}
