#include "formats/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

enum {
    BLOCK_SIZE = 1 << 16
};

struct sp_error *sp_write_all(int fd, const void *data, size_t size, const char *name)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (written <= 0)
            return sp_error_os(written ? errno : ENOSPC, "cannot write %s", name);
        done += (size_t)written;
    }
    return NULL;
}

struct sp_error *sp_read_at(int fd, void *data, size_t size, uint64_t offset, size_t *got,
                            const char *name)
{
    for (*got = 0; *got < size;) {
        ssize_t count =
            TEMP_FAILURE_RETRY(pread(fd, (char *)data + *got, size - *got, (off_t)(offset + *got)));
        if (count < 0)
            return sp_error_os(errno, "cannot read %s", name);
        if (!count)
            break;
        *got += (size_t)count;
    }
    return NULL;
}

/* Appends what one read gives; `*got` is 0 at the end. */
static struct sp_error *read_block(int fd, struct sp_buffer *buffer, size_t *got, const char *name)
{
    uint8_t *room = sp_buffer_room(buffer, BLOCK_SIZE);
    SP_TRY_ALLOC(room);
    ssize_t count = TEMP_FAILURE_RETRY(read(fd, room, BLOCK_SIZE));
    if (count < 0)
        return sp_error_os(errno, "cannot read %s", name);
    *got = (size_t)count;
    buffer->size += *got;
    return NULL;
}

struct sp_error *sp_read_rest(int fd, size_t limit, struct sp_buffer *buffer, const char *name)
{
    for (size_t start = buffer->size, got = 1; got;) {
        SP_TRY(read_block(fd, buffer, &got, name));
        if (buffer->size - start > limit)
            return sp_error_new("%s is larger than the limit of %zu bytes", name, limit);
    }
    return NULL;
}

struct sp_error *sp_read_file(const char *path, size_t limit, struct sp_buffer *buffer)
{
    SP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? sp_error_os(errno, "cannot open %s", path)
                  : sp_read_rest(fd, limit, buffer, path);
}

struct sp_error *sp_copy_rest(int from, const char *from_name, int to, const char *to_name)
{
    SP_AUTO_BUFFER struct sp_buffer block = {0};
    for (size_t got = 1; got; block.size = 0) {
        SP_TRY(read_block(from, &block, &got, from_name));
        SP_TRY(sp_write_all(to, block.data, block.size, to_name));
    }
    return NULL;
}

int sp_open_regular(int directory_fd, const char *path, struct stat *status)
{
    struct stat unused;
    status = status ? status : &unused;
    if (fstatat(directory_fd, path, status, 0) != 0)
        return -1;
    if (S_ISREG(status->st_mode)) {
        int fd = openat(directory_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        if (fd < 0 || (fstat(fd, status) == 0 && S_ISREG(status->st_mode)))
            return fd;
        close(fd);
    }
    errno = EINVAL;
    return -1;
}

const char *sp_temporary_directory(void)
{
    const char *directory = getenv("TMPDIR");
    return directory && *directory ? directory : P_tmpdir;
}

struct sp_error *sp_open_scratch(int *fd)
{
    *fd = open(sp_temporary_directory(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (*fd < 0)
        *fd = memfd_create("spoolprof", MFD_CLOEXEC);
    return *fd < 0 ? sp_error_os(errno, "cannot make a temporary file") : NULL;
}
