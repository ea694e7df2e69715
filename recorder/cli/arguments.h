/* sp-rec's command line. */
#pragma once

#include "recorder/session/options.h"

/* Free the options also after an error. */
SP_MUST_CHECK struct sp_error *sp_rec_options_parse(int argc, char **argv,
                                                    struct sp_rec_options *options);
void sp_rec_options_free(struct sp_rec_options *options);

extern const char sp_rec_help[];
