/* Stores the arguments that were read from samples. */
#pragma once

#include "analyze/store/store.h"
#include "analyze/values/reader.h"

/* Zeroed but for `store`, it is ready. */
struct sp_argument_rows {
    struct sp_store *store;
    struct sp_map parameter_ids;     /* by the address of a planned field */
    struct sp_map stored_parameters; /* by id */
};

/* Those of one sample. */
struct sp_argument_span {
    const struct sp_argument *items;
    size_t count;
};

void sp_argument_rows_free(struct sp_argument_rows *rows);

SP_MUST_CHECK struct sp_error *sp_store_arguments(struct sp_argument_rows *rows, int64_t sample_id,
                                                  struct sp_argument_span arguments);
