#include "recorder/output/claim.h"

#include <errno.h>
#include <fcntl.h>

#include "formats/base/file.h"
#include "formats/spool/chunk.h"
#include "formats/spool/writers_lock.h"

enum sp_occupant sp_occupant_of(int directory_fd, const char *name)
{
    struct stat status;
    SP_AUTO_CLOSE int fd = sp_open_regular(directory_fd, name, NULL);
    if (fd < 0 && errno == EINVAL)
        return SP_OCCUPANT_OTHER;
    if (fd < 0 && fstatat(directory_fd, name, &status, AT_SYMLINK_NOFOLLOW))
        return SP_OCCUPANT_NONE;
    if (fd < 0)
        return SP_OCCUPANT_UNREADABLE;

    if (sp_spool_has_writer(fd))
        return SP_OCCUPANT_LIVE_SPOOL;
    uint8_t start[SP_MARKER_SIZE];
    ssize_t size = read(fd, start, sizeof start);
    if (size < 0)
        return SP_OCCUPANT_UNREADABLE;
    if (!size)
        return SP_OCCUPANT_EMPTY;
    if (size == sizeof start && !memcmp(start, sp_spool_magic, sizeof start))
        return SP_OCCUPANT_SPOOL;
    return SP_OCCUPANT_OTHER;
}

bool sp_claim(int fd)
{
    struct flock lock = SP_WRITERS_LOCK;
    return !fcntl(fd, F_OFD_SETLK, &lock) || (errno != EAGAIN && errno != EACCES);
}
