/* How each version of the private tables follows from the one before. A migration is a list of
 * steps, and not a script, because it has two uses: a writer applies the steps to the file, and a
 * reader turns them into temporary views, which copy nothing.
 *
 * To change tables.sql after a release, raise SP_SCHEMA_VERSION and add a migration. Views need no
 * steps: an upgrade creates them all again from views.sql. */
#pragma once

#include "schema/schema.h"

enum sp_step_kind {
    SP_STEP_ADD_TABLE,
    SP_STEP_ADD_COLUMN,
    SP_STEP_CHANGE_COLUMN,
};

struct sp_migration_step {
    enum sp_step_kind kind;
    const char *table, *column;
    const char *definition; /* of what is added: all that follows its name */
    const char *value;      /* an added column's default, or a changed one's new value, in SQL */
    const char *condition;  /* the rows that change */
};

struct sp_migration {
    const char *const *old_views;          /* those of the older version; ends with NULL */
    const struct sp_migration_step *steps; /* ends with one that has no table */
};

/* The first leads from version 1 to 2. */
extern const struct sp_migration sp_migrations[SP_SCHEMA_VERSION - 1];
