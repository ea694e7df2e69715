/* One run of sp-rec, from opening the output to the command's end. */
#pragma once

#include "recorder/options.h"

/* Prints its own errors, and returns the exit status. */
int sp_rec_run(struct sp_rec_options *options);
