/* To run on huge pages, a program copies its code to anonymous memory, a memfd or a hugetlbfs file,
 * and puts that where the code was. The kernel then shows no ELF file there. This finds the file
 * that the loader placed at those addresses, and compares the memory with it. The pages that are
 * equal get a MAP record of that file, so nothing later knows that they were moved. */
#pragma once

#include "formats/base/arena.h"
#include "recorder/capture/time_budget.h"
#include "recorder/target/tracker.h"

/* Memory that may be a copy of a file's code. */
struct sp_text_suspect {
    uint32_t pid, tid;
    uint64_t start, end;
    uint64_t mapped_ns;
};

/* Zeroed, it is empty. */
struct sp_moved_text {
    /* The MAP records that the last call found. The caller identifies and passes them on. */
    SP_VECTOR(struct sp_record) found;

    SP_VECTOR(struct sp_text_suspect) unfilled; /* the program may still be copying into them */
    struct sp_map precedents;                   /* the parts of files that proved to be moved */
    struct sp_map followed; /* by process: how many mappings were checked for an mremap */
    struct sp_time_budget for_following;
    uint32_t listed_pid; /* whose `regions` these are; 0 for nobody's */
    struct sp_buffer maps;
    SP_VECTOR(struct sp_map_record) regions; /* executable or not; their paths lie in `maps` */
    struct sp_arena paths;
};

void sp_moved_text_free(struct sp_moved_text *self);

/* Takes an identified MAP record, before the tracker does. `is_listed` says that it comes from
 * /proc, so that what it replaced may never have been seen. */
SP_MUST_CHECK struct sp_error *sp_moved_text_examine(struct sp_moved_text *self,
                                                     const struct sp_tracker *tracker,
                                                     const struct sp_record *map, bool is_listed);

/* Looks again at memory that was still empty. Call it before the records of each round. */
SP_MUST_CHECK struct sp_error *sp_moved_text_begin_round(struct sp_moved_text *self,
                                                         const struct sp_tracker *tracker,
                                                         uint64_t now_ns);
