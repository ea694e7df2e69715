/* Preloaded, it makes flock what it is on NFS and SMB: a byte-range lock on the whole file. Like
 * those file systems, it grants no lease. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
int flock(int fd, int operation)
{
    struct flock lock = {.l_type = F_RDLCK};
    if (operation & LOCK_EX)
        lock.l_type = F_WRLCK;
    if (operation & LOCK_UN)
        lock.l_type = F_UNLCK;
    return fcntl(fd, operation & LOCK_NB ? F_OFD_SETLK : F_OFD_SETLKW, &lock);
}

int fcntl64(int fd, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (command == F_SETLEASE) {
        errno = EINVAL;
        return -1;
    }
    return (int)syscall(SYS_fcntl, fd, command, argument);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
