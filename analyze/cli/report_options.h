/* The options that several reports have. */
#pragma once

#include "analyze/report/printer.h"

/* Sets `*index` to the place of `value` among `names`, which end with NULL. */
SP_MUST_CHECK struct sp_error *sp_parse_choice(const char *option, const char *value,
                                               const char *const *names, int *index);
/* table, csv or json */
SP_MUST_CHECK struct sp_error *sp_parse_report_format(const char *value,
                                                      enum sp_report_format *format);
/* By the ending .csv, .json or .md; else a table. */
enum sp_report_format sp_format_for_file(const char *path);
/* For -o OUTPUT, which is open as `fd` unless it is "-". */
struct sp_printer sp_printer_for_output(const char *output, int fd, enum sp_report_format format);
/* self or total */
SP_MUST_CHECK struct sp_error *sp_parse_sort(const char *value, bool *by_total);
/* A number from 0 to `most`, with or without a percent sign. */
SP_MUST_CHECK struct sp_error *sp_parse_percent(const char *option, const char *value, double most,
                                                double *percent);
/* OLD=NEW */
SP_MUST_CHECK struct sp_error *sp_check_source_map(const char *value);
/* Takes exactly the words that `names` lists, such as "PROFILE", from after the options. */
SP_MUST_CHECK struct sp_error *sp_expect_operands(int argc, char **argv, const char *const *names);
/* Refuses an -o that is empty, or is the profile. Either may be "-". */
SP_MUST_CHECK struct sp_error *sp_check_output_name(const char *output, const char *profile);
