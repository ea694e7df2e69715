#include "analyze/source/pipe_copier.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "formats/base/file.h"

enum {
    READ_SIZE = 1 << 16
};

struct sp_pipe_copier {
    int pipe_fd, file_fd, quit_fd;
    const char *name;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_done;
    struct sp_error *error; /* set before `is_done` */
};

static struct sp_error *copy_all(const struct sp_pipe_copier *copier)
{
    struct pollfd fds[] = {{.fd = copier->quit_fd, .events = POLLIN},
                           {.fd = copier->pipe_fd, .events = POLLIN}};
    for (;;) {
        if (TEMP_FAILURE_RETRY(poll(fds, SP_COUNT_OF(fds), -1)) < 0)
            return sp_error_os(errno, "cannot read %s", copier->name);
        if (fds[0].revents)
            return NULL;
        uint8_t bytes[READ_SIZE];
        ssize_t got = read(copier->pipe_fd, bytes, sizeof bytes);
        if (got == 0)
            return NULL;
        if (got > 0)
            SP_TRY(sp_write_all(copier->file_fd, bytes, (size_t)got,
                                "the temporary copy of the input"));
        else if (errno != EINTR && errno != EAGAIN)
            return sp_error_os(errno, "cannot read %s", copier->name);
    }
}

static void *run(void *argument)
{
    struct sp_pipe_copier *copier = argument;
    copier->error = copy_all(copier);
    atomic_store(&copier->is_done, true);
    return NULL;
}

struct sp_error *sp_pipe_copier_create(int pipe_fd, const char *name, int file_fd,
                                       struct sp_pipe_copier **copier)
{
    SP_AUTO_CLOSE int owned = pipe_fd;
    struct sp_pipe_copier *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->pipe_fd = SP_TAKE_FD(owned);
    new->file_fd = file_fd;
    new->name = name;
    new->quit_fd = eventfd(0, EFD_CLOEXEC);
    int errnum = new->quit_fd < 0 ? errno : pthread_create(&new->thread, NULL, run, new);
    if (errnum) {
        sp_pipe_copier_destroy(new);
        return sp_error_os(errnum, "cannot start to read %s", name);
    }
    new->has_thread = true;
    *copier = new;
    return NULL;
}

void sp_pipe_copier_destroy(struct sp_pipe_copier *copier)
{
    if (!copier)
        return;
    if (copier->has_thread) {
        eventfd_write(copier->quit_fd, 1);
        pthread_join(copier->thread, NULL);
    }
    sp_close_at_scope_end(&copier->pipe_fd);
    sp_close_at_scope_end(&copier->quit_fd);
    sp_error_destroy(copier->error);
    free(copier);
}

bool sp_pipe_copier_is_done(const struct sp_pipe_copier *copier)
{
    return atomic_load(&copier->is_done);
}

struct sp_error *sp_pipe_copier_check(struct sp_pipe_copier *copier)
{
    return sp_pipe_copier_is_done(copier) ? SP_TAKE(copier->error) : NULL;
}
