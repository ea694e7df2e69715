/* The spool's file, or files. The first is opened before the command starts, so that a failure
 * comes in time; but nothing that was there is touched until the first segment begins. No file
 * of another kind is replaced, nor one that another recorder is writing. */
#pragma once

#include <stdint.h>

#include "formats/base/safe_path.h"

struct sp_destination {
    int fd;
    char path[PATH_MAX + 16]; /* what to call the current file */
    uint32_t first_segment;   /* 0 without rotation */

    const char *base_path;
    uint64_t keep;
    bool force;
    struct sp_place place;
    /* Until the first segment begins, there is one of these two, or a pipe or the like. */
    char unused_name[NAME_MAX + 1]; /* of the file that was made for it */
    bool replaces_earlier;          /* `fd` is then only the lock on that file, or -1 */
    bool has_begun;
    bool is_taken; /* the error was that another recorder has the name */
};

/* For "-", and any other name of stdout's pipe or file, it makes descriptor 1 a copy of stderr.
 * `force` lets a file of another kind be replaced. Call sp_destination_free also after an error. */
SP_MUST_CHECK struct sp_error *sp_destination_open(struct sp_destination *destination,
                                                   const char *path, bool rotates, uint64_t keep,
                                                   bool force);

/* Closes this process's descriptors, after a child has taken the destination over. */
void sp_destination_let_go(struct sp_destination *destination);

/* Makes `fd` the file of this segment, and removes those that are too old. */
SP_MUST_CHECK struct sp_error *sp_destination_begin(struct sp_destination *destination,
                                                    uint32_t segment);

SP_MUST_CHECK struct sp_error *sp_destination_write(struct sp_destination *destination,
                                                    const void *data, size_t size);

/* Closes the current file, which may be when a write fails. */
SP_MUST_CHECK struct sp_error *sp_destination_close(struct sp_destination *destination);

/* If no segment has begun, it leaves no trace. */
void sp_destination_free(struct sp_destination *destination);
