/* Spells the names of functions that have no mangled name in DWARF, as the demangler would. gcc
 * leaves it out for everything that is private to a file: statics, lambdas, and templates of them.
 */
#pragma once

#include "analyze/symbolize/declaration.h"
#include "formats/base/buffer.h"

/* Appends the name with its namespaces, classes and enclosing functions. */
SP_MUST_CHECK struct sp_error *sp_spell_qualified(struct sp_scopes *scopes,
                                                  const struct sp_declaration *declaration,
                                                  struct sp_buffer *text);

/* Appends "(int, char const*) const" or the like. */
SP_MUST_CHECK struct sp_error *sp_spell_parameters(struct sp_scopes *scopes,
                                                   const struct sp_die *function,
                                                   struct sp_buffer *text);
