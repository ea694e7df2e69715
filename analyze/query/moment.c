#include "analyze/query/moment.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "formats/base/arguments.h"
#include "formats/base/clock.h"

enum {
    SECONDS_PER_HOUR = 3600,
    LAST_YEAR = 2159, /* later times would overflow as nanoseconds */
    TM_FIRST_YEAR = 1900,
};

/* What may come before the time of day. A year has to be tried before its absence. */
static const struct {
    const char *format;
    enum sp_moment_kind kind;
} date_forms[] = {
    {"%Y-%m-%dT", SP_MOMENT_DATE},     /* RFC 3339 */
    {"%Y-%m-%dt", SP_MOMENT_DATE},     /* the same */
    {"%Y-%m-%d ", SP_MOMENT_DATE},     /* PostgreSQL, Python, Log4j */
    {"%Y/%m/%d ", SP_MOMENT_DATE},     /* Go, nginx's errors */
    {"%d/%b/%Y:", SP_MOMENT_DATE},     /* web servers' access logs */
    {"%d %b %Y ", SP_MOMENT_DATE},     /* Redis */
    {"%b %d ", SP_MOMENT_DAY_OF_YEAR}, /* syslog, journalctl */
    {"", SP_MOMENT_TIME_OF_DAY},
};

static const char *parse_fraction(const char *text, int64_t *ns)
{
    if ((*text != '.' && *text != ',') || !isdigit((unsigned char)text[1]))
        return text;
    int64_t place = SP_NS_PER_SECOND / 10;
    for (text++; isdigit((unsigned char)*text); text++) {
        *ns += (*text - '0') * place;
        place /= 10;
    }
    return text;
}

/* Returns what follows HH:MM[:SS[.FRACTION]], or NULL. */
static const char *parse_time_of_day(const char *text, struct sp_moment *moment)
{
    const char *rest = strptime(text, "%H:%M", &moment->clock);
    if (!rest || *rest != ':')
        return rest;
    rest = strptime(rest, ":%S", &moment->clock);
    if (!rest)
        return NULL;
    return parse_fraction(rest, &moment->ns);
}

/* A zone's name is ambiguous (CST is in China and in Chicago), unless it is the local one. */
static bool parse_zone(const char *text, struct sp_moment *moment)
{
    text += strspn(text, " ");
    if (!*text)
        return true;
    if (strcasecmp(text, "Z") == 0 || strcmp(text, "UTC") == 0 || strcmp(text, "GMT") == 0) {
        moment->has_offset = true;
        return true;
    }
    struct tm zone = {0};
    const char *rest = strptime(text, "%z", &zone);
    if (rest && !*rest) {
        moment->has_offset = true;
        moment->offset_seconds = (int)zone.tm_gmtoff;
        return abs(moment->offset_seconds) < 24 * SECONDS_PER_HOUR;
    }
    tzset();
    for (int is_summer = 0; is_summer <= 1; is_summer++) {
        if (strcmp(text, tzname[is_summer]) == 0) {
            moment->clock.tm_isdst = is_summer;
            return true;
        }
    }
    return false;
}

static bool is_real_date(const struct sp_moment *moment)
{
    struct tm day = {.tm_year = 2000 - TM_FIRST_YEAR, /* a leap year */
                     .tm_mon = moment->clock.tm_mon,
                     .tm_mday = moment->clock.tm_mday};
    if (moment->kind == SP_MOMENT_TIME_OF_DAY)
        return true;
    if (moment->kind == SP_MOMENT_DATE)
        day.tm_year = moment->clock.tm_year;
    if (day.tm_year < 1970 - TM_FIRST_YEAR || day.tm_year > LAST_YEAR - TM_FIRST_YEAR)
        return false;
    timegm(&day);
    return day.tm_mday == moment->clock.tm_mday;
}

static struct sp_error *not_a_time(const char *option, const char *text)
{
    return sp_error_usage("%s takes seconds from the start (2.5) or from the end (-10), a time of "
                          "day (14:03:07.25) or a date and time (2026-03-01T14:03:07Z), not '%s'",
                          option, text);
}

static struct sp_error *parse_clock(const char *option, const char *text, struct sp_moment *moment)
{
    for (size_t i = 0; i < SP_COUNT_OF(date_forms); i++) {
        *moment = (struct sp_moment){date_forms[i].kind, text, .clock.tm_isdst = -1};
        const char *rest = strptime(text, date_forms[i].format, &moment->clock);
        if (rest)
            rest = parse_time_of_day(rest, moment);
        if (!rest)
            continue;
        if (!is_real_date(moment))
            return sp_error_usage("%s '%s' is not a day from 1970 to %d", option, text, LAST_YEAR);
        if (parse_zone(rest, moment))
            return NULL;
        if (rest[0] == ' ' && isalpha((unsigned char)rest[1]))
            return sp_error_usage("%s '%s': '%s' is not the local time zone; write a 24-hour time "
                                  "with its offset, such as +01:00, or set TZ",
                                  option, text, rest + 1);
    }
    return not_a_time(option, text);
}

struct sp_error *sp_parse_moment(const char *option, const char *text, struct sp_moment *moment)
{
    if (strchr(text, ':'))
        return parse_clock(option, text, moment);
    *moment = (struct sp_moment){.kind = SP_MOMENT_AFTER_START, .text = text};
    const char *length = text;
    if (*text == '-') {
        moment->kind = SP_MOMENT_BEFORE_END;
        length++;
    }
    uint64_t ns;
    SP_AUTO(sp_error_destroy) struct sp_error *error = sp_parse_seconds(option, length, &ns);
    if (error)
        return not_a_time(option, text);
    moment->ns = (int64_t)ns;
    return NULL;
}

/* Looks for the reading of a clock's time that is nearest to a span, all in nanoseconds since 1970.
 */
struct reading_search {
    const struct sp_moment *moment;
    int64_t first_ns, last_ns;
    int64_t best_ns, best_distance;
};

static void consider(struct reading_search *search, time_t seconds)
{
    int64_t ns = seconds * (int64_t)SP_NS_PER_SECOND + search->moment->ns;
    int64_t distance = SP_MAX(SP_MAX(search->first_ns - ns, ns - search->last_ns), 0);
    if (distance < search->best_distance ||
        (distance == search->best_distance && ns < search->best_ns)) {
        search->best_ns = ns;
        search->best_distance = distance;
    }
}

/* When summer time ends, an hour comes twice. When it begins, an hour never comes. */
static void consider_day(struct reading_search *search, struct tm clock)
{
    const struct sp_moment *moment = search->moment;
    if (moment->has_offset) {
        consider(search, timegm(&clock) - moment->offset_seconds);
        return;
    }
    bool is_read = false;
    for (int is_summer = 0; is_summer <= 1; is_summer++) {
        if (moment->clock.tm_isdst == !is_summer)
            continue;
        struct tm reading = clock;
        reading.tm_isdst = is_summer;
        time_t seconds = mktime(&reading);
        if (reading.tm_isdst == is_summer) {
            consider(search, seconds);
            is_read = true;
        }
    }
    if (!is_read)
        consider(search, mktime(&clock));
}

static int64_t nearest_reading(const struct sp_moment *moment, int64_t first_ns, int64_t last_ns)
{
    struct reading_search search = {moment, first_ns, last_ns, .best_distance = INT64_MAX};
    time_t first_seconds = first_ns / (int64_t)SP_NS_PER_SECOND;
    struct tm first;
    gmtime_r(&first_seconds, &first);
    /* The zone may be a day from UTC, and the nearest reading a day from there. */
    for (int shift = -2; shift <= 2; shift++) {
        struct tm clock = moment->clock;
        if (moment->kind == SP_MOMENT_TIME_OF_DAY) {
            clock.tm_year = first.tm_year;
            clock.tm_mon = first.tm_mon;
            clock.tm_mday = first.tm_mday + shift;
        } else if (moment->kind == SP_MOMENT_DAY_OF_YEAR) {
            clock.tm_year = first.tm_year + shift;
        }
        consider_day(&search, clock);
    }
    return search.best_ns;
}

/* A clock's time is sought from `earliest_ns` of the run on. */
static struct sp_error *place(const struct sp_moment *moment, const struct sp_profile_run *run,
                              int64_t earliest_ns, int64_t *time_ns)
{
    if (moment->kind == SP_MOMENT_UNSET)
        return NULL;
    if (moment->kind == SP_MOMENT_AFTER_START) {
        *time_ns = moment->ns;
        return NULL;
    }
    if (moment->kind == SP_MOMENT_BEFORE_END) {
        *time_ns = run->duration_ns - moment->ns;
        return NULL;
    }
    int64_t start_ns = sp_profile_start_ns(run);
    if (start_ns == SP_UNKNOWN)
        return sp_error_new("run %u does not say when it started, so %s cannot be found in it; "
                            "give seconds from its start",
                            run->id, moment->text);
    int64_t duration_ns = SP_MIN(run->duration_ns, INT64_MAX / 4);
    earliest_ns = SP_MIN(SP_MAX(earliest_ns, 0), duration_ns);
    *time_ns = nearest_reading(moment, start_ns + earliest_ns, start_ns + duration_ns) - start_ns;
    return NULL;
}

struct sp_error *sp_place_window(const struct sp_moment *from, const struct sp_moment *to,
                                 const struct sp_profile_run *run, struct sp_window *window)
{
    *window = (struct sp_window){INT64_MIN, INT64_MAX};
    SP_TRY(place(from, run, 0, &window->from_ns));
    return place(to, run, window->from_ns, &window->to_ns);
}

struct sp_local_time sp_local_time_at(const struct sp_profile_run *run, int64_t time_ns,
                                      int decimals)
{
    assert(decimals >= 0 && decimals <= 9);
    struct sp_local_time local = {"", ""};
    int64_t start_ns = sp_profile_start_ns(run), ns;
    if (start_ns == SP_UNKNOWN || __builtin_add_overflow(start_ns, time_ns, &ns) || ns < 0)
        return local;
    time_t seconds = ns / (int64_t)SP_NS_PER_SECOND;
    struct tm clock;
    tzset();
    if (!localtime_r(&seconds, &clock))
        return local;
    char day[16], whole[12], offset[8], fraction[12];
    strftime(day, sizeof day, "%F", &clock);
    strftime(whole, sizeof whole, "%T", &clock);
    strftime(offset, sizeof offset, "%z", &clock);
    snprintf(fraction, sizeof fraction, ".%09u", (unsigned)(ns % (int64_t)SP_NS_PER_SECOND));
    fraction[decimals ? 1 + decimals : 0] = '\0';
    snprintf(local.of_day, sizeof local.of_day, "%s%s", whole, fraction);
    snprintf(local.rfc_3339, sizeof local.rfc_3339, "%sT%s%.3s:%.2s", day, local.of_day, offset,
             offset + 3);
    return local;
}
