/* With --python, a thread reads its own Python frames as it is sampled. They cannot change
 * meanwhile, whoever holds the GIL. */
#pragma once

#include "formats/base/buffer.h"
#include "recorder/agent/agent.h"

/* Looks for an interpreter among the loaded libraries. */
void sp_python_start(void);
/* For when one may be starting, perhaps from dlopen. The process must have a single thread. */
void sp_python_look_again(void);
void sp_python_follow_fork(void);

/* This thread's frames, as in formats/spool/python_frames.h, which must be released. The code
 * objects that they name have been sent. */
struct sp_bytes sp_python_take_frames(uint64_t stack_pointer, enum sp_when_full when_full);
void sp_python_release_frames(struct sp_bytes frames);
