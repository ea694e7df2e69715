/* A recorder locks its spool for as long as it writes it. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>

/* One byte that no file reaches, because on SMB a lock keeps readers out. A lock of the open file,
 * and not of the process, lasts across a fork, and NFS has it too. */
#define SP_WRITERS_LOCK                                                                            \
    ((struct flock){                                                                               \
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = INT64_C(1) << 62, .l_len = 1})

static inline bool sp_spool_has_writer(int fd)
{
    struct flock lock = SP_WRITERS_LOCK;
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_WRLCK &&
           lock.l_start == SP_WRITERS_LOCK.l_start;
}
