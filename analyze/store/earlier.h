/* A file that is already where the database is to go.
 *
 * Renaming a new database over it is quickest, and is done if no other program has it open. One
 * that has would keep the old file, and take the new one's journal for its own. So then the content
 * is replaced instead, in a transaction. Either way the old database becomes PATH.old. */
#pragma once

#include <stdbool.h>

#include "analyze/store/connection.h"
#include "formats/base/staged_file.h"

enum sp_replace_policy {
    SP_REPLACE_NOTHING,     /* but an empty file */
    SP_REPLACE_UNLESS_LOSS, /* our database with one run, and nothing of the user's own */
    SP_REPLACE_ANYTHING,
};

/* Whether the file is absent or empty. */
bool sp_holds_nothing(const char *path);

/* Refuses a file that is not ours, or is newer. */
SP_MUST_CHECK struct sp_error *sp_earlier_check_appendable(const char *path);

SP_MUST_CHECK struct sp_error *sp_earlier_check_replaceable(const char *path,
                                                            enum sp_replace_policy policy);

/* Keeps other programs from the earlier file while it is replaced. */
struct sp_replacement {
    int lease_fd;
    struct sp_connection locked; /* closed if the file can be renamed over */
};
#define SP_NO_REPLACEMENT ((struct sp_replacement){.lease_fd = -1})

/* Checks the file again, as it is now. After this, only the disk can fail the replacement. */
SP_MUST_CHECK struct sp_error *sp_replacement_begin(struct sp_replacement *replacement,
                                                    const char *path,
                                                    enum sp_replace_policy policy);

/* `new` is a finished database that no connection has open. */
SP_MUST_CHECK struct sp_error *sp_replacement_finish(struct sp_replacement *replacement,
                                                     struct sp_staged_file *new);

void sp_replacement_free(struct sp_replacement *replacement);
#define SP_AUTO_REPLACEMENT __attribute__((cleanup(sp_replacement_free)))
