#include "formats/export/quantity.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "formats/base/macros.h"

struct scaled_number {
    double value;
    int decimals;
    const char *suffix;
};

static struct scaled_number scale_by_steps(double value, double step, const char *const suffixes[4])
{
    size_t steps = 0;
    for (; value >= step && steps < 3; steps++)
        value /= step;
    int decimals = 1;
    if (steps == 0)
        decimals = 0;
    else if (value < 9.995)
        decimals = 2;
    return (struct scaled_number){value, decimals, suffixes[steps]};
}

static struct scaled_number scale(enum sp_measure measure, double value)
{
    static const char *const durations[] = {" ns", " us", " ms", " s"};
    static const char *const sizes[] = {" B", " KiB", " MiB", " GiB"};
    switch (measure) {
    case SP_MEASURE_TIME:
        if (value > 0 && value < 1e5)
            return (struct scaled_number){value / 1e6, 3, " ms"};
        return (struct scaled_number){value / 1e6, 1, " ms"};
    case SP_MEASURE_DURATION:
        return scale_by_steps(value, 1000, durations);
    case SP_MEASURE_BYTES:
        return scale_by_steps(value, 1024, sizes);
    case SP_MEASURE_PERCENT:
        return (struct scaled_number){value, 1, "%"};
    default:
        if (value < 100 && value != floor(value))
            return (struct scaled_number){value, 1, ""};
        return (struct scaled_number){value, 0, ""};
    }
}

static struct sp_quantity with_sign(enum sp_measure measure, double value, const char *plus)
{
    struct scaled_number scaled = scale(measure, fabs(value));
    char digits[24];
    snprintf(digits, sizeof digits, scaled.value < 1e19 ? "%.*f" : "%.*e", scaled.decimals,
             scaled.value);
    struct sp_quantity quantity;
    char *out = quantity.text;
    if (value < 0)
        *out++ = '-';
    else if (value > 0)
        out = stpcpy(out, plus);
    size_t whole = strspn(digits, "0123456789");
    for (size_t i = 0; digits[i]; i++) {
        if (i && i < whole && (whole - i) % 3 == 0)
            *out++ = ',';
        *out++ = digits[i];
    }
    memcpy(out, scaled.suffix, strlen(scaled.suffix) + 1);
    return quantity;
}

struct sp_quantity sp_quantity(enum sp_measure measure, double value)
{
    return with_sign(measure, value, "");
}

struct sp_quantity sp_signed_quantity(enum sp_measure measure, double value)
{
    return with_sign(measure, value, "+");
}

enum sp_measure sp_measure_of(const struct sp_profile_event *event)
{
    switch (event->unit) {
    case SP_PROFILE_NANOSECONDS:
        return SP_MEASURE_TIME;
    case SP_PROFILE_BYTES:
        return SP_MEASURE_BYTES;
    default:
        return SP_MEASURE_COUNT;
    }
}
