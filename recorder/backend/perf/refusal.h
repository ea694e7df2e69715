/* Many things can keep perf events from a process, and their errnos overlap. This tells them apart
 * by the host's settings, and names the remedy that works for each. */
#pragma once

#include "formats/base/error.h"

/* `errnum` is from perf_event_open, for an event that every kernel with perf events has. */
struct sp_error *sp_perf_explain_refusal(int errnum);
