#include "analyze/report/quantity.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "formats/base/macros.h"

struct scaled {
    double value;
    int decimals;
    const char *suffix;
};

static struct scaled scale_by_steps(double value, double step, const char *const suffixes[4])
{
    size_t steps = 0;
    for (; value >= step && steps < 3; steps++)
        value /= step;
    return (struct scaled){value, !steps ? 0 : value < 9.995 ? 2 : 1, suffixes[steps]};
}

static struct scaled scale(enum sp_measure measure, double value)
{
    static const char *const durations[] = {" ns", " us", " ms", " s"};
    static const char *const sizes[] = {" B", " KiB", " MiB", " GiB"};
    switch (measure) {
    case SP_MEASURE_TIME:
        return (struct scaled){value / 1e6, value > 0 && value < 1e5 ? 3 : 1, " ms"};
    case SP_MEASURE_DURATION:
        return scale_by_steps(value, 1000, durations);
    case SP_MEASURE_BYTES:
        return scale_by_steps(value, 1024, sizes);
    case SP_MEASURE_PERCENT:
        return (struct scaled){value, 1, "%"};
    default:
        return (struct scaled){value, value < 100 && value != floor(value), ""};
    }
}

static struct sp_quantity with_sign(enum sp_measure measure, double value, const char *plus)
{
    struct scaled scaled = scale(measure, fabs(value));
    char digits[24];
    snprintf(digits, sizeof digits, scaled.value < 1e19 ? "%.*f" : "%.*e", scaled.decimals,
             scaled.value);
    struct sp_quantity quantity;
    char *out = stpcpy(quantity.text, value < 0 ? "-" : value > 0 ? plus : "");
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
