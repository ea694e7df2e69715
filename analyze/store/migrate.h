/* Brings a database of an older version to the current one, by the steps in schema/migrations.c.
 * `version` is the file's, from 1 to SP_SCHEMA_VERSION. An int that is returned is SQLite's. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

/* Whether a file of this version has that table of tables.sql. */
bool sp_version_has_table(int version, const char *table);

/* Changes the file, in the caller's transaction. What the user has added to it stays. */
int sp_migrate_file(sqlite3 *handle, int version);

/* Writes nothing. Each table that would change is hidden by a temporary view, or table, of its
 * name. */
int sp_migrate_for_reading(sqlite3 *handle, int version);
