#include "analyze/ingest/ingest.h"

struct sp_error *sp_ingest(const struct sp_ingest_options *options, const char *database_path,
                           struct sp_ingest_result *result)
{
    (void)options;
    (void)result;
    return sp_error_new("cannot write %s: the analysis is not built yet", database_path);
}
