/* Fills the large tables of a new database, and the two indexes of its samples, by writing
 * their pages (btree.h).
 *
 * A table that is being loaded looks empty to SQL. Settling makes its rows visible, and from then
 * on it takes rows by INSERT like any other. */
#pragma once

#include "analyze/store/connection.h"

struct sp_bulk_load;

/* The connection is staged. Its tables need not exist before the first row. */
SP_MUST_CHECK struct sp_error *sp_bulk_load_create(struct sp_connection *connection,
                                                   struct sp_bulk_load **load);
void sp_bulk_load_destroy(struct sp_bulk_load *load);

/* Whether the table is one of those, and can still be loaded. */
bool sp_bulk_load_takes(const struct sp_bulk_load *load, enum sp_store_table table);

/* Their ids rise. */
SP_MUST_CHECK struct sp_error *sp_bulk_load_add(struct sp_bulk_load *load,
                                                enum sp_store_table table, const void *rows,
                                                size_t count);

/* Settles each table that has rows. One that has none can still be loaded. */
SP_MUST_CHECK struct sp_error *sp_bulk_load_settle(struct sp_bulk_load *load);
