/* Reads Python frames from outside their process, for the samples that the kernel takes.
 *
 * Frames change at every call, so they count only if the thread has stood still. A waiting thread
 * does so by itself: its frames are kept if it has not had a CPU since its wait began. A running
 * thread is paused, and sampled anew in that state. */
#pragma once

#include "recorder/capture/python_codes.h"
#include "recorder/session/backends.h"
#include "recorder/target/tracker.h"

struct sp_python_outside;

/* Warnings go to `notes`. All three must outlive it. */
SP_MUST_CHECK struct sp_error *sp_python_outside_create(struct sp_backends *backends,
                                                        struct sp_python_codes *codes,
                                                        struct sp_sink *notes,
                                                        struct sp_python_outside **outside);
void sp_python_outside_destroy(struct sp_python_outside *outside);

/* Each gives the sample its Python frames, if it has any. They last until the next call. */
SP_MUST_CHECK struct sp_error *
sp_python_outside_read_waiting(struct sp_python_outside *outside,
                               const struct sp_tracked_process *process, struct sp_record *sample);
SP_MUST_CHECK struct sp_error *
sp_python_outside_read_running(struct sp_python_outside *outside,
                               const struct sp_tracked_process *process, struct sp_record *sample);

/* For a user whom the kernel gives no stacks of waits: makes that of a SWITCH out, if the thread is
 * Python's and still waits. Else the sample's type is 0. */
SP_MUST_CHECK struct sp_error *
sp_python_outside_sample_wait(struct sp_python_outside *outside,
                              const struct sp_tracked_process *process,
                              const struct sp_record *wait, struct sp_record *sample);

void sp_python_outside_forget_thread(struct sp_python_outside *outside, uint32_t pid, uint32_t tid);
void sp_python_outside_forget_process(struct sp_python_outside *outside, uint32_t pid);
