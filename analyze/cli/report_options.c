#include "analyze/cli/report_options.h"

#include <getopt.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/text.h"

struct sp_error *sp_parse_choice(const char *option, const char *value, const char *const *names,
                                 int *index)
{
    SP_AUTO_BUFFER struct sp_buffer choices = {0};
    for (int i = 0; names[i]; i++) {
        if (strcmp(value, names[i]) == 0) {
            *index = i;
            return NULL;
        }
        if (i > 0)
            sp_buffer_text(&choices, names[i + 1] ? ", " : " or ");
        sp_buffer_text(&choices, names[i]);
    }
    SP_TRY_ALLOC(sp_buffer_string(&choices));
    return sp_error_usage("%s takes %s, not '%s'", option, choices.data, value);
}

struct sp_error *sp_parse_report_format(const char *value, enum sp_report_format *format)
{
    int index = 0;
    SP_TRY(
        sp_parse_choice("--format", value, (const char *[]){"table", "csv", "json", NULL}, &index));
    *format = (enum sp_report_format)index;
    return NULL;
}

enum sp_report_format sp_format_for_file(const char *path)
{
    if (sp_ends_with(path, ".csv"))
        return SP_FORMAT_CSV;
    if (sp_ends_with(path, ".json"))
        return SP_FORMAT_JSON;
    if (sp_ends_with(path, ".md"))
        return SP_FORMAT_MARKDOWN;
    return SP_FORMAT_TABLE;
}

struct sp_printer sp_printer_for_output(const char *output, int fd, enum sp_report_format format)
{
    struct sp_printer printer =
        strcmp(output, "-") == 0 ? sp_printer_standard() : sp_printer_for_file(fd, output);
    printer.format = format;
    if (format == SP_FORMAT_MARKDOWN)
        printer.unicode = true;
    return printer;
}

struct sp_error *sp_parse_sort(const char *value, bool *by_total)
{
    int index = 0;
    SP_TRY(sp_parse_choice("--sort", value, (const char *[]){"self", "total", NULL}, &index));
    *by_total = index;
    return NULL;
}

struct sp_error *sp_parse_percent(const char *option, const char *value, double most,
                                  double *percent)
{
    char *end;
    *percent = strtod(value, &end);
    if (end == value || end != value + strspn(value, "0123456789.") || end[*end == '%'] ||
        *percent > most)
        return sp_error_usage("%s takes a percentage from 0 to %.0f, such as 2.5, not '%s'", option,
                              most, value);
    return NULL;
}

struct sp_error *sp_expect_operands(int argc, char **argv, const char *const *names)
{
    int at = optind;
    for (; *names; names++, at++)
        if (at >= argc)
            return sp_error_usage("%s is missing", *names);
    if (at < argc)
        return sp_error_usage("unexpected argument '%s'", argv[at]);
    return NULL;
}

struct sp_error *sp_check_output_name(const char *output, const char *profile)
{
    if (!*output)
        return sp_error_usage("-o needs a file's name, or - for standard output");
    struct stat from, to;
    int found = strcmp(profile, "-") == 0 ? fstat(STDIN_FILENO, &from) : stat(profile, &from);
    if (found == 0 && strcmp(output, "-") != 0 && stat(output, &to) == 0 &&
        from.st_dev == to.st_dev && from.st_ino == to.st_ino)
        return sp_error_usage("-o %s would replace the profile itself", output);
    return NULL;
}

struct sp_error *sp_check_source_map(const char *value)
{
    if (!strchr(value, '='))
        return sp_error_usage("--source-map takes OLD=NEW, not '%s'", value);
    return NULL;
}
