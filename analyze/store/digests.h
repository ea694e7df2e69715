/* Finds the stored row that equals a new one, without reading the table or keeping an index on it.
 *
 * Each row of a catalog table has a digest of 32 bits, and _digests has them in the order of the
 * ids. An append reads those, four bytes a row, and then only the rows whose digest matches. New
 * digests go at the end, whereas new entries of an index would dirty most of its pages. */
#pragma once

#include "analyze/store/store.h"
#include "formats/base/vector.h"

/* For a row that is never looked for. */
#define SP_NO_DIGEST 0

/* Zeroed but for `store` and `table`, it is empty. */
struct sp_digests {
    struct sp_store *store;
    enum sp_store_table table;
    SP_VECTOR(uint32_t) by_id; /* from id 1 */
    size_t written_count;
    size_t stored_count; /* the rows that can be found: those there were at the start */
    uint32_t *slots;     /* their ids, as a hash table */
    size_t slot_count;
};

void sp_digests_free(struct sp_digests *digests);

/* Databases keep it, so what it gives for a key must never change. */
uint32_t sp_digest(const void *key, size_t size);

/* Works out the digest of a stored row, and refuses one that makes no sense. */
typedef struct sp_error *sp_row_digester(void *context, const void *row, uint32_t *digest);

/* `digest_row` is asked for the rows that have none yet, as in a database of version 1. */
SP_MUST_CHECK struct sp_error *sp_digests_load(struct sp_digests *digests,
                                               sp_row_digester *digest_row, void *context);

struct sp_digest_search {
    uint32_t digest;
    size_t probes; /* 0 at first */
};

/* The next stored id that has the digest, or 0. */
uint32_t sp_digests_next_match(const struct sp_digests *digests, struct sp_digest_search *search);

/* For the next id. */
SP_MUST_CHECK struct sp_error *sp_digests_add(struct sp_digests *digests, uint32_t digest);

SP_MUST_CHECK struct sp_error *sp_digests_write_new(struct sp_digests *digests);
