/* An analysis that the caller drives: it reads a chunk whenever the samples of the last are gone.
 */
#include <errno.h>
#include <fcntl.h>

#include "analyze/ingest/ingest.h"
#include "analyze/library/options.h"
#include "analyze/library/sample_list.h"
#include "formats/base/file.h"
#include "formats/base/public_error.h"
#include "formats/spool/chunk.h"
#include "formats/spool/writers_lock.h"

enum reader_state {
    READER_UNSTARTED,
    READER_FEEDING,   /* the source may have more records */
    READER_CAUGHT_UP, /* it has none until the file grows */
    READER_FINISHED,
};

struct sp_reader {
    struct sp_library_options options;
    char *path;
    int fd;
    uint64_t size;
    bool had_writer;

    enum reader_state state;
    struct sp_source *source;
    struct sp_store *store;
    struct sp_ingest *ingest;
    uint64_t restart_position; /* how far it had read when it last began anew */
    struct sp_sample_list list;
    struct sp_error *failure;
};

static void drop_analysis(struct sp_reader *self)
{
    sp_ingest_destroy(SP_TAKE(self->ingest));
    sp_source_destroy(SP_TAKE(self->source));
    sp_store_destroy(SP_TAKE(self->store));
}

static struct sp_error *begin_analysis(struct sp_reader *self)
{
    drop_analysis(self);
    sp_sample_list_begin(&self->list);
    const struct sp_source_options reading = {.defers_samples = true,
                                              .is_growing = self->options.follows};
    const struct sp_ingest_options options = {.search = self->options.search, .jobs = 1};
    SP_TRY(sp_source_over(self->fd, self->path, reading, &self->source));
    SP_TRY(sp_store_open_receiver(&self->list.receiver, &self->store));
    SP_TRY(sp_ingest_create(&options, self->store, 0, &self->ingest));
    self->state = READER_FEEDING;
    return sp_ingest_begin_input(self->ingest, self->source);
}

static struct sp_error *finish_analysis(struct sp_reader *self)
{
    SP_TRY(sp_ingest_end_input(self->ingest));
    SP_TRY(sp_ingest_finish(self->ingest));
    bool is_whole = sp_ingest_status(self->ingest).is_whole;
    drop_analysis(self);
    self->state = READER_FINISHED;
    if (is_whole)
        return NULL;
    return sp_sample_list_warn(&self->list, "cut_input", self->path,
                               "The file is cut short, or is still being written. All that it has "
                               "was read.");
}

/* A binary is sought only once, and an address named only once. Names keep coming late, so they
 * wait until the input has doubled. */
static bool should_begin_anew(const struct sp_reader *self)
{
    struct sp_input_status status = sp_ingest_status(self->ingest);
    return status.has_late_binary ||
           (status.has_late_names && self->source->position >= 2 * self->restart_position);
}

static struct sp_error *feed(struct sp_reader *self)
{
    bool has_more;
    SP_TRY(sp_ingest_feed_block(self->ingest, &has_more));
    if (should_begin_anew(self)) {
        self->restart_position = self->source->position;
        return begin_analysis(self);
    }
    bool may_grow = self->source->options.is_growing && self->source->operations->grow;
    if (!has_more && !may_grow)
        return finish_analysis(self);
    if (!has_more)
        self->state = READER_CAUGHT_UP;
    return sp_ingest_checkpoint(self->ingest);
}

/* Leaves the state as it is if there is nothing new. As for --follow, a file that never had a
 * recorder's lock may be a copy that is being made. */
static struct sp_error *look_for_growth(struct sp_reader *self)
{
    bool has_writer = sp_spool_has_writer(self->fd);
    bool is_last = self->had_writer && !has_writer;
    if (has_writer)
        self->had_writer = true;
    struct stat status;
    if (fstat(self->fd, &status) != 0)
        return sp_error_os(errno, "cannot read %s", self->path);
    if ((uint64_t)status.st_size < self->size)
        return sp_error_new("%s became shorter while it was followed", self->path);
    bool has_grown = (uint64_t)status.st_size > self->size;
    self->size = (uint64_t)status.st_size;

    if (self->state == READER_UNSTARTED)
        return is_last || self->size >= SP_SPOOL_HEADER_SIZE ? begin_analysis(self) : NULL;
    if (sp_ingest_status(self->ingest).is_whole)
        is_last = true;
    if (!has_grown && !is_last)
        return NULL;
    self->state = READER_FEEDING;
    return self->source->operations->grow(self->source, is_last);
}

static struct sp_error *read_until_samples_wait(struct sp_reader *self)
{
    while (sp_sample_list_is_empty(&self->list) && self->state != READER_FINISHED) {
        if (self->state != READER_FEEDING)
            SP_TRY(look_for_growth(self));
        if (self->state != READER_FEEDING)
            break;
        SP_TRY(feed(self));
    }
    return NULL;
}

ssize_t sp_reader_next(struct sp_reader *reader, struct sp_sample *samples, size_t capacity,
                       char **error)
{
    if (!reader->failure)
        reader->failure = read_until_samples_wait(reader);
    if (reader->failure)
        return sp_publish_error(sp_error_new("%s", reader->failure->message), error);
    size_t count = 0;
    while (count < capacity && !sp_sample_list_is_empty(&reader->list))
        sp_sample_list_take(&reader->list, &samples[count++]);
    sp_publish_error(NULL, error);
    return (ssize_t)count;
}

bool sp_reader_has_ended(const struct sp_reader *reader)
{
    return reader->failure ||
           (reader->state == READER_FINISHED && sp_sample_list_is_empty(&reader->list));
}

size_t sp_reader_warnings(const struct sp_reader *reader, const char *const **warnings)
{
    *warnings = reader->list.warnings.items;
    return reader->list.warnings.count;
}

static struct sp_error *open_reader(struct sp_reader *self, const char *path,
                                    const char *const *options)
{
    SP_TRY_ALLOC(self);
    self->fd = sp_open_regular(AT_FDCWD, path, NULL);
    if (self->fd < 0 && errno == EINVAL)
        return sp_error_new("%s is not a regular file", path);
    if (self->fd < 0)
        return sp_error_os(errno, "cannot open %s", path);
    SP_TRY_ALLOC(self->path = strdup(path));
    SP_TRY(sp_library_options_parse(options, true, &self->options));
    return self->options.follows ? look_for_growth(self) : begin_analysis(self);
}

struct sp_reader *sp_reader_open(const char *path, const char *const *options, char **error)
{
    struct sp_reader *reader = calloc(1, sizeof *reader);
    if (sp_publish_error(open_reader(reader, path, options), error) != 0)
        sp_reader_close(SP_TAKE(reader));
    return reader;
}

void sp_reader_close(struct sp_reader *reader)
{
    if (!reader)
        return;
    drop_analysis(reader);
    sp_sample_list_free(&reader->list);
    sp_library_options_free(&reader->options);
    sp_error_destroy(reader->failure);
    sp_close_at_scope_end(&reader->fd);
    free(reader->path);
    free(reader);
}
