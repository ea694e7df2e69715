#include "analyze/query/recorded_time.h"

#include <inttypes.h>
#include <stdio.h>

#include "formats/base/buffer.h"

struct sp_error *sp_recorded_time(const struct sp_database *database, uint32_t run_id,
                                  struct sp_window window, int64_t *ns)
{
    SP_AUTO_BUFFER struct sp_buffer sql = {0};
    sp_buffer_printf(&sql,
                     "SELECT total(sign * max(0, min(end_ns, %" PRId64 ") - max(start_ns, %" PRId64
                     "))) "
                     "FROM (SELECT run_id, start_ns, end_ns, 1 AS sign FROM _segments UNION ALL "
                     "SELECT run_id, start_ns, end_ns, -1 FROM _gaps WHERE reason = 'paused') "
                     "WHERE run_id = %" PRIu32,
                     SP_MAX(window.to_ns, 0), SP_MAX(window.from_ns, 0), run_id);
    SP_TRY_ALLOC(sp_buffer_string(&sql));
    return sp_database_integer(database, (const char *)sql.data, ns);
}

struct sp_error *sp_recorded_start(const struct sp_database *database, uint32_t run_id, int64_t *ns)
{
    char sql[96];
    snprintf(sql, sizeof sql, "SELECT max(min(start_ns), 0) FROM _segments WHERE run_id = %" PRIu32,
             run_id);
    return sp_database_integer(database, sql, ns);
}
