/* Under `sp-rec --backend callgrind --regions`, the agent has Callgrind end a part at each mark.
 * The part's label is the prefix, a letter for the mark, one for the thread, the tid as 8 hex
 * digits, and a region's name in hex. */
#pragma once

#define SP_MARK_LABEL_PREFIX "spoolprof "

/* Set only with --regions. Its value tells whether --paused is given too. */
#define SP_COUNTED_REGIONS_VARIABLE "SPOOLPROF_COUNTED_REGIONS"
#define SP_COUNTED_WITH_PAUSES "p"
#define SP_COUNTED_THROUGHOUT "t"

enum {
    SP_MOST_COUNTED_MARKS = 10000, /* beginnings and ends, in one process */
    SP_LONGEST_COUNTED_NAME = 1024,
};

enum sp_counted_mark {
    SP_COUNTED_BEGIN = 'B',
    SP_COUNTED_END = 'E',
    SP_COUNTED_RESUME = 'R',
    SP_COUNTED_PAST_LIMIT = 'L',
};

enum sp_marking_thread {
    SP_ONLY_THREAD = 'o',   /* the process has never had another */
    SP_ROOTED_THREAD = 'r', /* the main one, whose stack Callgrind has followed from its start */
    SP_ANY_THREAD = 'a',
};
