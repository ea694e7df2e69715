/* Finds the regions in the labels of Callgrind's parts (formats/spool/callgrind_marks.h).
 *
 * A part holds what all threads of a process did since the part before. So it goes to the main
 * thread's region only if no other thread can have had a share in it. Otherwise it goes to none,
 * and each region that is open gets a warning. */
#pragma once

#include "formats/base/map.h"
#include "formats/spool/callgrind_marks.h"
#include "formats/text_profile/call_graph.h"

/* What made Callgrind end a part. Zeroed, it is nothing that matters here. */
struct sp_part_ending {
    bool is_exit;
    char mark, thread; /* enum sp_counted_mark, enum sp_marking_thread */
    uint32_t tid;
    char name[SP_LONGEST_COUNTED_NAME + 1];
};

/* Zeroed, it is empty. */
struct sp_counted_regions {
    struct sp_map by_pid;
};

void sp_counted_regions_free(struct sp_counted_regions *regions);

/* Takes the value of any line "desc:". */
SP_MUST_CHECK struct sp_error *sp_part_ending_read(const char *description,
                                                   struct sp_part_ending *ending);

/* Before a part's samples. Sets `is_in_region` in the graph, which must be linked. */
SP_MUST_CHECK struct sp_error *sp_counted_regions_place(struct sp_counted_regions *regions,
                                                        uint32_t pid,
                                                        const struct sp_part_ending *ending,
                                                        struct sp_call_graph *graph,
                                                        struct sp_sink *sink);

/* After them. */
SP_MUST_CHECK struct sp_error *sp_counted_regions_follow(struct sp_counted_regions *regions,
                                                         uint32_t pid,
                                                         const struct sp_part_ending *ending,
                                                         struct sp_sink *sink);

SP_MUST_CHECK struct sp_error *sp_counted_regions_end_program(struct sp_counted_regions *regions,
                                                              uint32_t pid, struct sp_sink *sink);
