/* The machine code of a profile's modules. A database holds none, so each binary is looked for
 * again, as the analysis did: in the recordings that the database was made from if they are still
 * there, at its path, in the cache, and in the debug directories. A file that cannot be shown to be
 * the recorded one is never read. */
#pragma once

#include "analyze/disassemble/instruction.h"
#include "analyze/query/database.h"
#include "analyze/symbolize/symbolizer.h"
#include "formats/profile/profile.h"

struct sp_module_code {
    const char *problem; /* if it is set, there is no code, and the rest must not be used */
    struct sp_module *module;
    struct sp_symbolizer *symbolizer;
    struct sp_instruction_printer *printer;
};

struct sp_recorded_code;

/* It opens nothing yet. The arguments must outlive it. */
SP_MUST_CHECK struct sp_error *sp_recorded_code_create(const struct sp_database *database,
                                                       const struct sp_profile *profile,
                                                       const struct sp_module_search *search,
                                                       struct sp_recorded_code **recorded);
void sp_recorded_code_destroy(struct sp_recorded_code *recorded);
SP_DEFINE_AUTO(struct sp_recorded_code, sp_recorded_code_destroy)

/* `*code` lives as long as `recorded`. */
SP_MUST_CHECK struct sp_error *sp_recorded_code_of(struct sp_recorded_code *recorded,
                                                   uint32_t module_id,
                                                   const struct sp_module_code **code);

/* What the binary holds from an address to the end of its segment. */
struct sp_bytes sp_module_code_at(const struct sp_module_code *code, uint64_t address);

/* The instruction that starts at an address. Past the binary's bytes it is invalid. */
struct sp_instruction sp_module_code_decode(const struct sp_module_code *code, uint64_t address);

/* Where decoding may start and must end, to find the instruction that holds a frame's address: the
 * function around it, or failing that the instruction alone. It is empty if even that is in doubt.
 */
SP_MUST_CHECK struct sp_error *sp_module_code_around(const struct sp_module_code *code,
                                                     uint64_t address, struct sp_span *span);
