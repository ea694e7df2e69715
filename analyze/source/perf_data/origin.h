/* Where and when a perf.data file was recorded. perf stores no boot ID, and a wall-clock time only
 * with -k, so the rest is inferred from the file's own times. Whatever this machine is asked to
 * supply (binaries without a build ID, the vdso, kernel names, JIT maps) rests on that. */
#pragma once

#include <sys/stat.h>

#include "formats/perf_data/file.h"

/* On the wall clock; 0 if the file system does not know. */
struct sp_file_times {
    uint64_t created_ns, modified_ns;
};

struct sp_perf_origin {
    bool other_host;
    bool this_boot;
    bool this_kernel; /* the same build as the one that runs here */
    /* Added to a record's time, these give the wall clock: the best estimate, then bounds that hold
     * if it is not from another host. */
    uint64_t offset_ns, least_offset_ns, greatest_offset_ns;
    bool has_offset, has_bounds;
    uint64_t finished_unix_ns; /* the file was not written to after this */
    uint32_t owner;
    struct sp_bytes vdso_build_id; /* of 64-bit processes */
};

/* `first_ns` is the time of the file's first record. */
SP_MUST_CHECK struct sp_error *sp_perf_origin_find(const struct sp_perf_file *file, int fd,
                                                   uint64_t first_ns,
                                                   struct sp_perf_origin *origin);

/* The latest wall-clock time that a record's time can stand for. */
uint64_t sp_perf_origin_latest(const struct sp_perf_origin *origin, uint64_t time_ns);

/* statx, with the fields that these inferences need. An empty path means `fd`. */
bool sp_file_status(int fd, const char *path, struct statx *status, struct sp_file_times *times);
