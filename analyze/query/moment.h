/* A time as --from and --to take it: counted from a run's start or back from its end, or read off
 * a clock as logs write it. What it means depends on the run, so it is parsed once and then placed
 * in each. docs/filters.md lists the forms. */
#pragma once

#include <time.h>

#include "formats/profile/profile.h"

enum sp_moment_kind {
    SP_MOMENT_UNSET,
    SP_MOMENT_AFTER_START,
    SP_MOMENT_BEFORE_END,
    SP_MOMENT_TIME_OF_DAY,
    SP_MOMENT_DAY_OF_YEAR, /* with a month and a day, but no year */
    SP_MOMENT_DATE,
};

struct sp_moment {
    enum sp_moment_kind kind;
    const char *text; /* as it was typed */
    int64_t ns;       /* the offset, or for a clock's time the fraction of its second */
    struct tm clock;  /* tm_isdst is -1 unless the local zone's name says which */
    bool has_offset;  /* else the time is local */
    int offset_seconds;
};

static inline bool sp_is_clock_time(const struct sp_moment *moment)
{
    return moment->kind >= SP_MOMENT_TIME_OF_DAY;
}

/* `text` must outlive the moment. A usage error names `option`. */
SP_MUST_CHECK struct sp_error *sp_parse_moment(const char *option, const char *text,
                                               struct sp_moment *moment);

/* Either moment may be unset. A time without a day or a year is the one nearest to the run. The
 * window may be empty. */
SP_MUST_CHECK struct sp_error *sp_place_window(const struct sp_moment *from,
                                               const struct sp_moment *to,
                                               const struct sp_profile_run *run,
                                               struct sp_window *window);

/* The local time at a moment of a run, with up to 9 decimals of the second. Both texts are empty if
 * the run's start is not known. */
struct sp_local_time {
    char of_day[32]; /* 14:03:07.25 */
    char rfc_3339[64];
};

struct sp_local_time sp_local_time_at(const struct sp_profile_run *run, int64_t time_ns,
                                      int decimals);
