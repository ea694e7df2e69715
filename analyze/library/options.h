/* The options that the library's handles take, as the words of a command line. They are not read
 * with getopt, whose state is the program's. */
#pragma once

#include "analyze/module/module.h"
#include "formats/base/arena.h"
#include "formats/base/vector.h"

struct sp_library_options {
    struct sp_module_search search;
    bool follows;
    SP_VECTOR(const char *) debug_directories;
    struct sp_arena strings;
};

/* `words` is NULL, or ends in NULL. They are copied into `options`, which starts zeroed. */
SP_MUST_CHECK struct sp_error *sp_library_options_parse(const char *const *words, bool may_follow,
                                                        struct sp_library_options *options);
void sp_library_options_free(struct sp_library_options *options);
