#include "formats/base/arguments.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

struct suffix {
    const char *text;
    uint64_t factor;
};

static bool is_spelled_out(const char *word, const struct option *long_options)
{
    size_t length = strcspn(word + 2, "=");
    for (const struct option *known = long_options; known->name; known++)
        if (strlen(known->name) == length && strncmp(known->name, word + 2, length) == 0)
            return true;
    return false;
}

struct sp_error *sp_next_option(int argc, char **argv, const char *short_options,
                                const struct option *long_options, int *option)
{
    int long_index = -1, before = optind;
    opterr = 0;
    *option = getopt_long(argc, argv, short_options, long_options, &long_index);
    bool refused = *option == '?' || *option == ':';
    if (!refused && long_index < 0)
        return NULL;

    bool value_is_apart = !refused && optarg && optarg == argv[optind - 1];
    const char *word = argv[optind - 1 - value_is_apart];
    if (optind == before || strncmp(word, "--", 2) != 0)
        return sp_error_usage(*option == ':' ? "-%c needs a value" : "unknown option -%c", optopt);
    if (!is_spelled_out(word, long_options))
        return sp_error_usage("unknown option %.*s", (int)strcspn(word, "="), word);
    if (refused)
        return sp_error_usage(*option == ':' ? "%.*s needs a value" : "%.*s takes no value",
                              (int)strcspn(word, "="), word);
    return NULL;
}

static uint64_t factor_of(const char *text, const struct suffix *suffixes)
{
    for (; suffixes->text; suffixes++)
        if (strcasecmp(text, suffixes->text) == 0)
            return suffixes->factor;
    return 0;
}

static struct sp_error *parse_integer(const char *option, const char *text, uint64_t least,
                                      uint64_t most, const struct suffix *suffixes, uint64_t *value)
{
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10), factor = factor_of(end, suffixes);
    if (!isdigit((unsigned char)*text) || errno || !factor ||
        __builtin_mul_overflow(number, factor, value) || *value < least || *value > most)
        return sp_error_usage("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
                              option, least, most, text);
    return NULL;
}

struct sp_error *sp_parse_count(const char *option, const char *text, uint64_t least, uint64_t most,
                                uint64_t *value)
{
    return parse_integer(option, text, least, most, (const struct suffix[]){{"", 1}, {0}}, value);
}

struct sp_error *sp_parse_size(const char *option, const char *text, uint64_t least, uint64_t most,
                               uint64_t *bytes)
{
    static const struct suffix sizes[] = {
        {"", 1}, {"K", 1 << 10}, {"M", 1 << 20}, {"G", 1 << 30}, {0}};
    return parse_integer(option, text, least, most, sizes, bytes);
}

struct sp_error *sp_parse_seconds(const char *option, const char *text, uint64_t *ns)
{
    static const struct suffix units[] = {{"", 1000000000},   {"s", 1000000000},    {"ms", 1000000},
                                          {"m", 60000000000}, {"h", 3600000000000}, {0}};
    char *end;
    double number = strtod(text, &end);
    uint64_t factor = factor_of(end, units);
    double exact = number * (double)factor + 0.5;
    if (end == text || !factor || !(number >= 0 && exact < 0x1p62))
        return sp_error_usage("%s takes seconds, such as 2 or 0.5, not '%s'", option, text);
    *ns = (uint64_t)exact;
    return NULL;
}
