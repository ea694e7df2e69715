/* A recording that is still being made: a spool that grows, a series of rotated ones, or a pipe.
 * This finds its files, and waits for more of them. */
#pragma once

#include "analyze/source/source.h"

struct sp_live_input;

/* `path` is "-", a pipe, a spool, or what a series was given with -o. It need not exist yet.
 * Waiting ends when `stop_fd`, a signalfd, can be read. `notice` tells the user of a wait for a
 * file that is not there. */
SP_MUST_CHECK struct sp_error *sp_live_input_create(const char *path, int stop_fd,
                                                    void (*notice)(const char *format, ...),
                                                    struct sp_live_input **input);

/* For a caller that has something to do while the input is waited for. */
struct sp_live_idler {
    /* Takes up to about this long. False asks to stop. */
    bool (*idle)(struct sp_live_idler *idler, int timeout_ms);
};

SP_MUST_CHECK struct sp_error *sp_live_input_create_idling(const char *path,
                                                           struct sp_live_idler *idler,
                                                           struct sp_live_input **input);
void sp_live_input_destroy(struct sp_live_input *input);
SP_DEFINE_AUTO(struct sp_live_input, sp_live_input_destroy)

/* Moves to the first file, or to the one after the current one. Unless `must_come`, it does not
 * wait for one after the first. */
SP_MUST_CHECK struct sp_error *sp_live_input_next_file(struct sp_live_input *input, bool must_come,
                                                       bool *found);

/* A new source over all that the current file has by now. */
SP_MUST_CHECK struct sp_error *sp_live_input_source(struct sp_live_input *input, bool threads,
                                                    struct sp_source **source);

struct sp_live_file {
    int fd;
    const char *name;
    bool is_copy; /* of a pipe, in a temporary file */
};

/* The current file, valid until the next. */
struct sp_live_file sp_live_input_file(const struct sp_live_input *input);
/* False for a pipe or a series. */
bool sp_live_input_is_one_file(const struct sp_live_input *input);

/* Waits a moment. `*is_over` says that no more is to be waited for: the writer is gone, or the user
 * has asked to stop. The file may have grown then too. */
SP_MUST_CHECK struct sp_error *sp_live_input_wait(struct sp_live_input *input, bool *has_grown,
                                                  bool *is_over);
