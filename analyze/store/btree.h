/* Builds one of SQLite's B-trees from rows that come in the order of their keys, as
 * https://www.sqlite.org/fileformat2.html lays it out. That takes a fifth of the time of INSERT.
 *
 * The pages are added to a staged file. SQLite sees none of them until the last step, which writes
 * the root over that of an empty table or index. */
#pragma once

#include "analyze/store/connection.h"

struct sp_btree;

SP_MUST_CHECK struct sp_error *sp_btree_create(struct sp_connection *connection, bool is_index,
                                               struct sp_btree **tree);
void sp_btree_destroy(struct sp_btree *tree);
SP_DEFINE_AUTO(struct sp_btree, sp_btree_destroy)

/* For a table whose first column is its INTEGER PRIMARY KEY. `row` has all its columns. */
SP_MUST_CHECK struct sp_error *
sp_btree_add_row(struct sp_btree *tree, const struct sp_table_definition *table, const void *row);

/* For an index on at most three integers. The row's id comes last among them. */
SP_MUST_CHECK struct sp_error *sp_btree_add_entry(struct sp_btree *tree, const int64_t *values,
                                                  size_t count);

/* `name` is that of the empty table or index. */
SP_MUST_CHECK struct sp_error *sp_btree_finish(struct sp_btree *tree, const char *name);
