/* A command line is one string, with its words quoted as a shell would need them. Its arguments can
 * hold secrets, and its program's name is taken to hold none. */
#pragma once

#include "formats/base/buffer.h"

/* The command line without its arguments, in `buffer`; NULL without memory. It ends before the
 * first blank, as a program may have rewritten its first word to hold more. */
const char *sp_without_arguments(const char *command, struct sp_buffer *buffer);
