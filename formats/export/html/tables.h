/* Numbers the threads, stacks, frames and functions that the page's samples use, and no others, so
 * a filtered page gives away nothing that it does not show. page/profile.js reads the result. */
#pragma once

#include "formats/export/json_writer.h"
#include "formats/export/output.h"
#include "formats/profile/profile.h"

struct sp_html_tables;

SP_MUST_CHECK struct sp_error *sp_html_tables_create(struct sp_html_tables **tables);
void sp_html_tables_destroy(struct sp_html_tables *tables);
SP_DEFINE_AUTO(struct sp_html_tables, sp_html_tables_destroy)

/* Later samples are this profile's, which must outlive the tables. Its selected runs are numbered
 * from `first_run`. `matches` is as in html.h, or NULL. */
SP_MUST_CHECK struct sp_error *sp_html_tables_begin(struct sp_html_tables *tables,
                                                    const struct sp_profile *profile,
                                                    const uint32_t *matches, size_t first_run);
SP_MUST_CHECK struct sp_error *sp_html_number_thread(struct sp_html_tables *tables, uint32_t run_id,
                                                     uint32_t named_thread_id, uint32_t *number);
SP_MUST_CHECK struct sp_error *sp_html_number_stack(struct sp_html_tables *tables,
                                                    uint32_t stack_id,
                                                    enum sp_profile_unwind unwind,
                                                    uint32_t *number);
SP_MUST_CHECK struct sp_error *sp_html_number_function(struct sp_html_tables *tables,
                                                       const struct sp_profile_function *function,
                                                       uint32_t *number);
/* The reason for an off-cpu sample's wait, with the thread and the stack that ended it. */
SP_MUST_CHECK struct sp_error *sp_html_number_waker(struct sp_html_tables *tables,
                                                    const struct sp_profile_sample *sample,
                                                    uint32_t *number);

/* Before any stack with the frame is numbered: its row in its function's listing, from 1. */
void sp_html_set_instruction(struct sp_html_tables *tables, uint32_t frame_id, uint32_t row);

/* After the last sample: writes the elements "frames", "wakers" and "stacks", and adds to
 * `description` the members `threads`, `functions`, `strings` and `counts`. */
SP_MUST_CHECK struct sp_error *sp_html_tables_finish(struct sp_html_tables *tables,
                                                     json_t *description, struct sp_output *output);

/* A string that shows its control characters. `text` is any bytes, and NULL gives "". The result is
 * NULL without memory. */
json_t *sp_html_text(const char *text);
