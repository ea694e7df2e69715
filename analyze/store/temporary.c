#include "analyze/store/temporary.h"

#include <sys/random.h>

#include "formats/base/clock.h"
#include "formats/base/file.h"

struct sp_error *sp_create_temporary_database(struct sp_staged_file **file)
{
    uint64_t unguessable;
    if (getrandom(&unguessable, sizeof unguessable, GRND_NONBLOCK) != sizeof unguessable)
        unguessable = sp_clock_ns(CLOCK_REALTIME);
    SP_AUTO_BUFFER struct sp_buffer path = {0};
    sp_buffer_printf(&path, "%s/profile-%016llx", sp_temporary_directory(),
                     (unsigned long long)unguessable);
    SP_TRY_ALLOC(sp_buffer_string(&path));
    SP_AUTO(sp_staged_file_destroy) struct sp_staged_file *new = NULL;
    SP_TRY(sp_error_remedy(sp_staged_file_create(sp_buffer_string(&path), 0600, &new),
                           "set TMPDIR to a directory that you can write"));
    if (!new->staging_path)
        return sp_error_new("%s is in the way of a temporary file", new->path);
    *file = SP_TAKE(new);
    return NULL;
}
