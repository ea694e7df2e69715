#include "recorder/capture/jit_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "formats/base/clock.h"
#include "formats/base/file.h"
#include "formats/jit/layout.h"
#include "recorder/capture/mapped_file.h"

enum {
    BLOCK_SIZE = 256 << 10,
    TAIL_SIZE = 128,
};

/* How far the copy in this segment has come. */
struct copy_progress {
    uint64_t read, written;
    uint64_t polled_ns;
    uint8_t tail[TAIL_SIZE]; /* what precedes `read`, to notice a file that was written anew */
    bool given_up;
};

struct poll_job {
    struct sp_job job;
    struct sp_jit_file *file;
    uint32_t segment;
    uint64_t ended_ns;
};

struct sp_jit_file {
    struct sp_jit_filter filter;
    struct sp_key name;
    struct sp_jit_owner owner;
    int fd, directory;
    uint32_t segment;
    struct copy_progress progress;
    struct poll_job last_job; /* so that finishing needs no memory */
};

struct sp_error *sp_jit_file_create(struct sp_jit_filter filter, struct sp_key name,
                                    const struct sp_jit_owner *owner, int fd,
                                    struct sp_jit_file **file)
{
    SP_AUTO_CLOSE int taken = fd;
    SP_TRY_ALLOC(*file = malloc(sizeof **file));
    **file = (struct sp_jit_file){
        .filter = filter, .name = name, .owner = *owner, .fd = -1, .directory = -1};
    *(filter.role == SP_FILE_PERF_MAP ? &(*file)->directory : &(*file)->fd) = SP_TAKE_FD(taken);
    return NULL;
}

/* Opens the perf map if it has appeared, or been replaced. Following no link, and opening only
 * after the check, keeps root from reading what the owner of /tmp's entry points it at. */
static void find_perf_map(struct sp_jit_file *file)
{
    char name[32];
    snprintf(name, sizeof name, "perf-%" PRIu32 ".map", file->owner.own_pid);
    SP_AUTO_CLOSE int path_fd = openat(file->directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat found, known;
    if (path_fd < 0 || fstat(path_fd, &found) != 0 || !sp_jit_owner_wrote(&file->owner, &found) ||
        (file->fd >= 0 && fstat(file->fd, &known) == 0 && known.st_ino == found.st_ino))
        return;
    sp_close_at_scope_end(&file->fd);
    file->fd = sp_reopen(path_fd, file->directory, name);
}

static void read_tail(const struct sp_jit_file *file, uint8_t tail[TAIL_SIZE])
{
    uint64_t end = file->progress.read, size = SP_MIN(end, TAIL_SIZE);
    if (pread(file->fd, tail, size, (off_t)(end - size)) != (ssize_t)size)
        size = 0;
    memset(tail + size, 0, TAIL_SIZE - size);
}

static bool was_written_anew(const struct sp_jit_file *file)
{
    uint8_t tail[TAIL_SIZE];
    read_tail(file, tail);
    return memcmp(tail, file->progress.tail, TAIL_SIZE) != 0;
}

/* Once the process has ended, its pid and so its map's name can be another's. */
static bool written_after(int fd, uint64_t ended_ns)
{
    struct stat status;
    return fstat(fd, &status) != 0 || sp_timespec_ns(status.st_mtim) > sp_file_clock_at(ended_ns);
}

static struct sp_error *send(struct sp_jit_file *file, struct sp_buffer *output,
                             struct sp_outbox *outbox)
{
    SP_TRY(sp_buffer_check(output));
    for (size_t done = 0; done < output->size;) {
        struct sp_file_record piece = {
            .role = file->filter.role,
            .name = file->name.text,
            .offset = file->progress.written,
            .data = {output->data + done, SP_MIN(output->size - done, SP_MAX_FILE_PIECE)}};
        SP_TRY(sp_outbox_add_piece(outbox, piece));
        done += piece.data.size;
        file->progress.written += piece.data.size;
    }
    output->size = 0;
    return NULL;
}

static struct sp_error *give_up(struct sp_jit_file *file, struct sp_outbox *outbox)
{
    char subject[48];
    snprintf(subject, sizeof subject,
             file->filter.role == SP_FILE_PERF_MAP ? "perf-%" PRIu32 ".map"
                                                   : "jit-%" PRIu32 ".dump",
             file->owner.own_pid);
    file->progress.given_up = true;
    return sp_outbox_note(outbox, SP_SEVERITY_WARNING, "jit_file_cut", subject,
                          "the rest of it is malformed, unreadable or past 1 GiB, so some "
                          "generated code has no name");
}

static struct sp_error *copy_new_part(struct sp_jit_file *file, struct sp_outbox *outbox)
{
    SP_AUTO_BUFFER struct sp_buffer input = {0};
    SP_AUTO_BUFFER struct sp_buffer output = {0};
    struct copy_progress *progress = &file->progress;
    bool is_map = file->filter.role == SP_FILE_PERF_MAP, marked = !is_map || !progress->read;
    for (;;) {
        uint8_t *room = sp_buffer_room(&input, BLOCK_SIZE);
        SP_TRY_ALLOC(room);
        ssize_t got = pread(file->fd, room, BLOCK_SIZE, (off_t)(progress->read + input.size));
        if (got <= 0)
            return got ? give_up(file, outbox) : NULL;
        input.size += (size_t)got;
        if (!marked)
            sp_buffer_printf(&output, SP_PERF_MAP_TIME_MARK "%" PRIu64 "\n", progress->polled_ns);
        marked = true;
        size_t used = sp_jit_filter_apply(file->filter, progress->read,
                                          (struct sp_bytes){input.data, input.size}, &output);
        if (used)
            SP_TRY(send(file, &output, outbox));
        if (used == SIZE_MAX || progress->written > SP_MAX_JIT_FILE_SIZE - SP_MAX_JITDUMP_RECORD ||
            input.size - used > SP_MAX_JITDUMP_RECORD)
            return give_up(file, outbox);
        progress->read += used;
        memmove(input.data, input.data + used, input.size -= used);
    }
}

static struct sp_error *poll_file(const struct poll_job *job, struct sp_outbox *outbox)
{
    struct sp_jit_file *file = job->file;
    uint64_t now = sp_clock_ns(CLOCK_MONOTONIC);
    if (file->directory >= 0)
        find_perf_map(file);
    if (file->fd < 0 || outbox->closed ||
        (job->ended_ns && written_after(file->fd, job->ended_ns) &&
         (!file->progress.read || was_written_anew(file))))
        return NULL;
    if (file->segment != job->segment || was_written_anew(file))
        file->progress = (struct copy_progress){0};
    file->segment = job->segment;
    if (file->progress.given_up)
        return NULL;
    SP_TRY(copy_new_part(file, outbox));
    read_tail(file, file->progress.tail);
    file->progress.polled_ns = now;
    return NULL;
}

static struct sp_error *run_poll(struct sp_job *base, struct sp_outbox *outbox)
{
    SP_AUTO_FREE struct poll_job *job = SP_CONTAINER_OF(base, struct poll_job, job);
    return poll_file(job, outbox);
}

static struct sp_error *run_finish(struct sp_job *base, struct sp_outbox *outbox)
{
    SP_AUTO_FREE struct sp_jit_file *file = SP_CONTAINER_OF(base, struct sp_jit_file, last_job.job);
    struct sp_error *error = file->last_job.ended_ns ? poll_file(&file->last_job, outbox) : NULL;
    sp_close_at_scope_end(&file->fd);
    sp_close_at_scope_end(&file->directory);
    return error;
}

struct sp_error *sp_jit_file_poll(struct sp_jit_file *file, uint32_t segment,
                                  struct sp_worker *worker)
{
    struct poll_job *job = malloc(sizeof *job);
    SP_TRY_ALLOC(job);
    *job = (struct poll_job){.job.run = run_poll, .file = file, .segment = segment};
    return sp_worker_post(worker, &job->job);
}

struct sp_error *sp_jit_file_finish(struct sp_jit_file *file, uint32_t segment, uint64_t ended_ns,
                                    struct sp_worker *worker)
{
    if (!file)
        return NULL;
    file->last_job = (struct poll_job){
        .job.run = run_finish, .file = file, .segment = segment, .ended_ns = ended_ns};
    return sp_worker_post(worker, &file->last_job.job);
}
