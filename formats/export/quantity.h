/* Numbers as people read them, with a unit and with commas between the thousands. Every report and
 * picture prints its quantities through this; what is for scripts has plain numbers. */
#pragma once

#include "formats/profile/profile.h"

enum sp_measure {
    SP_MEASURE_COUNT, /* 12,345 */
    SP_MEASURE_TIME,  /* nanoseconds, always as milliseconds so that a column compares at sight */
    SP_MEASURE_DURATION, /* nanoseconds, in whichever unit suits */
    SP_MEASURE_BYTES,
    SP_MEASURE_PERCENT,
};

enum sp_measure sp_measure_of(const struct sp_profile_event *event);

struct sp_quantity {
    char text[48];
};

struct sp_quantity sp_quantity(enum sp_measure measure, double value);
/* With a plus sign too. */
struct sp_quantity sp_signed_quantity(enum sp_measure measure, double value);

static inline double sp_percent(double part, double whole)
{
    if (whole > 0)
        return 100 * part / whole;
    return 0;
}

static inline const char *sp_plural(double count)
{
    return count == 1 ? "" : "s";
}

/* A stranger's database may hold any figures. */
static inline int64_t sp_saturating_sum(int64_t a, int64_t b)
{
    int64_t sum;
    if (__builtin_add_overflow(a, b, &sum))
        return INT64_MAX;
    return sum;
}
