/* What `top --by address` says of each row: the instruction, and where it came from. */
#pragma once

#include "analyze/listing/address_costs.h"
#include "analyze/listing/lister.h"
#include "analyze/report/cells.h"

/* Puts all the columns but the costs. A zeroed `row` gives blanks. */
SP_MUST_CHECK struct sp_error *sp_put_address(struct sp_cells *cells,
                                              const struct sp_profile *profile,
                                              struct sp_lister *lister,
                                              const struct sp_address_cost *row);

/* An error if a selected run has only names. */
SP_MUST_CHECK struct sp_error *sp_require_addresses(const struct sp_profile *profile);
