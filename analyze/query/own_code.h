/* Telling the user's own code from that of libraries, runtimes and the system, for --mine.
 *
 * A profile does not say who wrote a function, but toolchains keep other people's code in
 * well-known places. A frame is judged by its binary's path, then by its source file, and where it
 * has none, by its namespace. docs/filters.md lists the rules. */
#pragma once

#include "analyze/query/filter.h"
#include "formats/profile/profile.h"

/* Sets `is_own`, which is indexed like the profile's frames. With `directories`, own code is what
 * lies under one of them. A frame without a module, such as [unsampled], stands for something that
 * was not seen, and so counts as own. */
SP_MUST_CHECK struct sp_error *sp_find_own_frames(const struct sp_profile *profile,
                                                  const struct sp_filter_words *directories,
                                                  bool *is_own);

/* Whether the source file belongs to a toolchain or to an installed package. */
bool sp_is_library_source(const char *path);

/* Whether the function is a library's that was compiled into one of the user's binaries, as
 * templates and generics are. No module tells it from the user's own. */
bool sp_is_built_in_library_code(const struct sp_profile *profile, uint32_t function_id);
