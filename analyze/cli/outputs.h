/* The database and the JSON that the main command writes.
 *
 * A new database is staged and renamed, and one that is extended is changed in a transaction. All
 * that can fail comes before anything is published, so that an error changes nothing. */
#pragma once

#include <signal.h>

#include "analyze/store/connection.h"
#include "formats/base/staged_file.h"

struct sp_output_request {
    const char *const *inputs;
    size_t input_count;
    const char *database, *json; /* one may be NULL */
    bool append, force;
    bool is_private; /* whatever the inputs' modes say */
};

/* Zeroed, it is closed. */
struct sp_outputs {
    mode_t mode; /* for those that are new */
    /* Its lock makes the analyses of one database take turns, so it is held also when in place. */
    struct sp_staged_file *database;
    bool in_place, must_leave_wal;
    struct sp_connection connection;
    struct sp_staged_file *json;
};

SP_MUST_CHECK struct sp_error *sp_outputs_open(const struct sp_output_request *request,
                                               struct sp_outputs *outputs);
void sp_outputs_free(struct sp_outputs *outputs);
#define SP_AUTO_OUTPUTS __attribute__((cleanup(sp_outputs_free)))

/* Commits the open transaction. `has_added` says whether it holds anything of the inputs. */
SP_MUST_CHECK struct sp_error *sp_outputs_publish(const struct sp_output_request *request,
                                                  struct sp_outputs *outputs, bool has_added);

/* For a database that is in place, and that others read between many commits: before the first
 * transaction, and to commit the last. */
SP_MUST_CHECK struct sp_error *sp_outputs_go_live(struct sp_outputs *outputs);
SP_MUST_CHECK struct sp_error *sp_outputs_publish_live(struct sp_outputs *outputs);

/* SIGINT, SIGTERM and SIGHUP, but for those that are ignored. */
sigset_t sp_ending_signals(void);
