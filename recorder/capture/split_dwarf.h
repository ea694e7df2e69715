/* Finds the .dwo files of a binary without parsing its DWARF: their names, and the directories
 * that they are relative to, are among its strings. The analysis tells which of them fit. */
#pragma once

#include "formats/base/error.h"

/* Embed it in a larger struct to give `visit` a context. */
struct sp_dwo_visitor {
    /* `name` is the unit's ID in hex, then ".dwo". */
    struct sp_error *(*visit)(struct sp_dwo_visitor *visitor, int fd, const char *name);
};

/* `fd` is the file with the DWARF, at `path`. Only DWARF 5 has a unit's ID at a fixed place, so
 * older units are passed over. */
SP_MUST_CHECK struct sp_error *sp_each_dwo_file(int fd, const char *path,
                                                struct sp_dwo_visitor *visitor);
