/* A spool or a perf.data file, all the way into a database. */
#include <limits.h>
#include <stdio.h>

#include "analyze/ingest/inputs.h"
#include "analyze/store/connection.h"
#include "formats/base/file.h"
#include "tests/fuzz/support.h"

static struct sp_error *analyze(const char *input, const char *database)
{
    /* Nothing lies under this sysroot, so the input's paths lead nowhere. */
    const struct sp_ingest_options options = {.search = {.sysroot = "/dev/null"}, .jobs = 1};
    SP_AUTO_CONNECTION struct sp_connection connection = {0};
    SP_TRY(sp_connection_open_staged(&connection, database));
    SP_TRY(sp_ingest_inputs(&options, &input, 1, &connection, NULL));
    return sp_connection_commit(&connection);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SP_AUTO_BUFFER struct sp_buffer spool = {0};
    struct sp_bytes input = {data, size};
    if (size < 4 || memcmp(data, "PERF", 4) != 0) {
        sp_fuzz_repair_spool(input, &spool);
        input = (struct sp_bytes){spool.data, spool.size};
    }
    const char *path = sp_fuzz_file(input);
    char database[PATH_MAX];
    snprintf(database, sizeof database, "%s/spoolprof-fuzz-XXXXXX", sp_temporary_directory());
    SP_AUTO_CLOSE int fd = mkstemp(database);
    sp_fuzz_require(fd >= 0, "a database can be made");
    SP_AUTO(sp_error_destroy) struct sp_error *error = analyze(path, database);
    unlink(database);
    /* An input may be refused, but it must not trip the database. */
    if (error && error->kind != SP_ERROR_BAD_DATA)
        sp_fuzz_require(strstr(error->message, path), error->message);
    return 0;
}
