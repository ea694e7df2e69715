/* The spool's file, or files. The first is opened before the command starts, so that a failure
 * comes in time; but nothing that was there is touched until the first segment begins. */
#pragma once

#include <stdint.h>

#include "formats/base/safe_path.h"

struct sp_destination {
    int fd;
    char path[PATH_MAX + 16]; /* what to call the current file */
    uint32_t first_segment;   /* 0 without rotation */

    const char *base_path;
    uint64_t keep;
    struct sp_place place;
    char
        unused_name[NAME_MAX + 1]; /* of the file that was made for the first segment, until then */
    bool has_begun;
};

/* For "-", and any other name of stdout's pipe or file, it makes descriptor 1 a copy of stderr.
 * Call sp_destination_free also after an error. */
SP_MUST_CHECK struct sp_error *sp_destination_open(struct sp_destination *destination,
                                                   const char *path, bool rotates, uint64_t keep);

/* Makes `fd` the file of this segment, and removes those that are too old. */
SP_MUST_CHECK struct sp_error *sp_destination_begin(struct sp_destination *destination,
                                                    uint32_t segment);

SP_MUST_CHECK struct sp_error *sp_destination_write(struct sp_destination *destination,
                                                    const void *data, size_t size);

/* Closes the current file, which may be when a write fails. */
SP_MUST_CHECK struct sp_error *sp_destination_close(struct sp_destination *destination);

/* If no segment has begun, it leaves no trace. */
void sp_destination_free(struct sp_destination *destination);
