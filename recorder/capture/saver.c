#include "recorder/capture/saver.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "formats/base/clock.h"
#include "formats/base/file.h"
#include "formats/spool/binary_cache.h"
#include "recorder/capture/cache.h"
#include "recorder/capture/elf_probe.h"
#include "recorder/capture/mapped_file.h"

struct save_job {
    struct sp_job job;
    struct sp_saver *saver;
    enum sp_save_to to;
    uint32_t segment;
    int fd; /* -1 while it waits, if descriptors are scarce and the path leads to the file */
    struct stat status;
    struct sp_file_identity identity;
    uint8_t build_id[SP_MAX_BUILD_ID_SIZE];
    char path[];
};

/* Takes the descriptor, which may be -1. */
static struct sp_error *cache_beside(const struct save_job *job, int descriptor, const char *suffix)
{
    SP_AUTO_CLOSE int fd = descriptor;
    struct stat status;
    struct sp_build_id id;
    if (fd < 0 || fstat(fd, &status) != 0 || !sp_elf_probe((struct sp_elf_source){.fd = fd}, &id))
        return NULL;
    /* It must not push its own binary out. */
    if ((uint64_t)status.st_size + job->identity.size > job->saver->cache_limit)
        return sp_error_new("its debug file is larger than the cache");
    struct sp_file_identity identity = {.build_id = sp_build_id_bytes(&id),
                                        .size = status.st_size,
                                        .mtime_ns = sp_timespec_ns(status.st_mtim)};
    char name[sizeof(struct sp_exact_key) + sizeof SP_CACHED_DEBUG_FILE];
    snprintf(name, sizeof name, "%s%s", sp_file_exact_key(&job->identity).text, suffix);
    return sp_cache_store(fd, &identity, name, job->saver->cache_limit);
}

/* A rebuild replaces the debug files too. */
static struct sp_error *save_to_cache(const struct save_job *job)
{
    SP_TRY(sp_cache_store(job->fd, &job->identity, NULL, job->saver->cache_limit));
    int debug_fd;
    SP_TRY(sp_open_own_debug_file(job->fd, job->path, &job->identity, &debug_fd));
    SP_TRY(cache_beside(job, debug_fd, SP_CACHED_DEBUG_FILE));
    return cache_beside(job, sp_open_dwarf_package(job->fd, job->path), SP_CACHED_PACKAGE);
}

static struct sp_error *save(const struct save_job *job)
{
    struct sp_saver *saver = job->saver;
    if (job->to == SP_TO_CACHE)
        return save_to_cache(job);
    if (saver->embedder_segment != job->segment) {
        sp_interner_free(&saver->embedder.debug_files);
        saver->embedder = (struct sp_embedder){.outbox = saver->worker.outbox};
        saver->embedder_segment = job->segment;
    }
    SP_TRY(sp_embed_binary(&saver->embedder, job->fd, &job->identity));
    if (job->to == SP_TO_SPOOL_WITH_DEBUG_FILES)
        SP_TRY(sp_embed_debug_files(&saver->embedder, job->fd, job->path, &job->identity));
    return NULL;
}

static struct sp_error *note_failure(struct sp_outbox *outbox, enum sp_save_to to, const char *path,
                                     struct sp_error *failure)
{
    SP_AUTO(sp_error_destroy) struct sp_error *error = sp_error_context(failure, "%s", path);
    if (!error)
        return NULL;
    if (to == SP_TO_CACHE)
        return sp_outbox_note(outbox, SP_SEVERITY_INFO, "binary_not_cached", error->message,
                              "analyze before the file changes, or record with --embed");
    return sp_outbox_note(outbox, SP_SEVERITY_WARNING, "binary_not_saved", error->message,
                          "give sp-analyze a copy of the file with --debug-dir");
}

static struct sp_error *reopen_and_save(struct save_job *job)
{
    struct stat status;
    job->fd = sp_open_regular(AT_FDCWD, job->path, &status);
    if (job->fd < 0)
        return sp_error_os(errno, "cannot open it again");
    if (status.st_dev != job->status.st_dev || status.st_ino != job->status.st_ino)
        return sp_error_new("it was replaced");
    return save(job);
}

static struct sp_error *run_save_job(struct sp_job *base, struct sp_outbox *outbox)
{
    SP_AUTO_FREE struct save_job *job = SP_CONTAINER_OF(base, struct save_job, job);
    struct sp_error *failure = NULL;
    if (!outbox->closed)
        failure = job->fd < 0 ? reopen_and_save(job) : save(job);
    sp_close_at_scope_end(&job->fd);
    return note_failure(outbox, job->to, job->path, failure);
}

struct sp_error *sp_saver_post(struct sp_saver *saver, enum sp_save_to to, int fd, const char *path,
                               const struct sp_file_identity *identity)
{
    SP_AUTO_CLOSE int own_fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    if (own_fd < 0)
        return note_failure(saver->worker.outbox, to, path, sp_error_os(errno, "cannot keep it"));
    size_t path_size = strlen(path) + 1;
    struct save_job *job = malloc(sizeof *job + path_size);
    SP_TRY_ALLOC(job);
    *job = (struct save_job){.job.run = run_save_job,
                             .saver = saver,
                             .to = to,
                             .segment = saver->segment,
                             .fd = SP_TAKE_FD(own_fd),
                             .identity = *identity};
    memcpy(job->path, path, path_size);
    /* A new descriptor has the lowest free number, so all below it are taken. */
    bool are_scarce = (uint64_t)job->fd >= sp_descriptor_limit() / 2;
    if (are_scarce && fstat(job->fd, &job->status) == 0 && sp_path_leads_to(path, &job->status))
        close(SP_TAKE_FD(job->fd));
    if (identity->build_id.size)
        job->identity.build_id.data =
            memcpy(job->build_id, identity->build_id.data, identity->build_id.size);
    return sp_worker_post(&saver->worker, &job->job);
}

void sp_saver_free(struct sp_saver *saver)
{
    sp_worker_stop(&saver->worker);
    sp_interner_free(&saver->embedder.debug_files);
}
