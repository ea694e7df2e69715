#include "tests/fuzz/support.h"

#include <stdio.h>
#include <sys/mman.h>

#include "analyze/source/source.h"
#include "formats/base/interner.h"

void sp_fuzz_require(bool holds, const char *promise)
{
    if (!holds) {
        fprintf(stderr, "broken: %s\n", promise);
        abort();
    }
}

void sp_fuzz_must(struct sp_error *error)
{
    sp_fuzz_require(!error, error ? error->message : "");
}

void sp_fuzz_touch(const void *data, size_t size)
{
    if (size) {
        volatile uint64_t hash = sp_hash(data, size);
        (void)hash;
    }
}

void sp_fuzz_touch_string(const char *text)
{
    sp_fuzz_touch(text, strlen(text));
}

const char *sp_fuzz_file(struct sp_bytes bytes)
{
    static int fd = -1;
    static char path[32];
    if (fd < 0) {
        fd = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    }
    sp_fuzz_require(ftruncate(fd, (off_t)bytes.size) == 0 &&
                        pwrite(fd, bytes.data, bytes.size, 0) == (ssize_t)bytes.size,
                    "the input can be stored");
    return path;
}

static void check_sample(const struct sp_sample_record *sample)
{
    sp_fuzz_require(sample->event < SP_MAX_EVENTS && sample->stack.size <= SP_MAX_STACK_BYTES &&
                        sample->register_mask >> SP_MAX_REGISTERS == 0 &&
                        sample->kernel_chain_length <= SP_MAX_CHAIN_LENGTH &&
                        sample->user_chain_length <= SP_MAX_CHAIN_LENGTH,
                    "a sample is within the limits");
    sp_fuzz_require(((uintptr_t)sample->kernel_chain | (uintptr_t)sample->user_chain) % 8 == 0,
                    "chains are aligned");
    sp_fuzz_touch(sample->stack.data, sample->stack.size);
    sp_fuzz_touch(sample->kernel_chain, sample->kernel_chain_length * sizeof(uint64_t));
    sp_fuzz_touch(sample->user_chain, sample->user_chain_length * sizeof(uint64_t));
}

static struct sp_error *check_record(struct sp_sink *sink, const struct sp_record *record)
{
    (void)sink;
    sp_fuzz_require(record->type && record->type < SP_RECORD_TYPE_COUNT, "the type is known");
    switch (record->type) {
    case SP_RECORD_SAMPLE:
        check_sample(&record->sample);
        break;
    case SP_RECORD_RUN:
        sp_fuzz_touch_string(record->run.command);
        sp_fuzz_touch_string(record->run.host);
        break;
    case SP_RECORD_EVENT:
        sp_fuzz_require(record->event.id < SP_MAX_EVENTS, "an event's ID is within the limit");
        sp_fuzz_touch_string(record->event.name);
        break;
    case SP_RECORD_EXEC:
    case SP_RECORD_THREAD_NAME:
    case SP_RECORD_COMMAND:
    case SP_RECORD_LIVE_PROCESS:
    case SP_RECORD_LIVE_THREAD:
        sp_fuzz_touch_string(record->task.name);
        break;
    case SP_RECORD_MAP:
        sp_fuzz_touch_string(record->map.path);
        sp_fuzz_touch(record->map.file.build_id.data, record->map.file.build_id.size);
        break;
    case SP_RECORD_FILE:
        sp_fuzz_touch_string(record->file.name);
        sp_fuzz_touch(record->file.data.data, record->file.data.size);
        break;
    case SP_RECORD_NAMED_FRAME:
        sp_fuzz_touch_string(record->named_frame.function);
        sp_fuzz_touch_string(record->named_frame.module);
        sp_fuzz_touch_string(record->named_frame.function_file);
        sp_fuzz_touch_string(record->named_frame.file);
        break;
    case SP_RECORD_NAMED_SAMPLE:
        sp_fuzz_touch(record->named_sample.frames.data, record->named_sample.frames.size);
        break;
    default:
        break;
    }
    return NULL;
}

static struct sp_error *read_source(const char *path)
{
    struct sp_sink sink = {check_record};
    SP_AUTO(sp_source_destroy) struct sp_source *source = NULL;
    SP_TRY(sp_source_open(path, (struct sp_source_options){0}, &source));
    SP_TRY(sp_source_attachments(source, false, &sink));
    for (;;) {
        const struct sp_record *record;
        SP_TRY(source->operations->next(source, &record));
        if (!record)
            return NULL;
        SP_TRY(check_record(&sink, record));
    }
}

void sp_fuzz_read_source(struct sp_bytes bytes)
{
    SP_AUTO(sp_error_destroy) struct sp_error *error = read_source(sp_fuzz_file(bytes));
    sp_fuzz_require(!error || *error->message, "an error has a message");
}

static struct sp_error *read_text(const struct sp_text_format *format, struct sp_bytes text)
{
    struct sp_sink sink = {check_record};
    SP_AUTO(sp_text_reader_destroy) struct sp_text_reader *reader = NULL;
    SP_TRY(sp_text_reader_create(format, &sink, &reader));
    size_t half = text.size / 2;
    SP_TRY(sp_text_reader_feed(reader, (struct sp_bytes){text.data, half}));
    SP_TRY(sp_text_reader_feed(reader, (struct sp_bytes){text.data + half, text.size - half}));
    return sp_text_reader_finish(reader);
}

void sp_fuzz_read_text(const struct sp_text_format *format, struct sp_bytes text)
{
    if (!text.size)
        return;
    SP_AUTO(sp_error_destroy) struct sp_error *error = read_text(format, text);
    sp_fuzz_require(!error || error->kind == SP_ERROR_BAD_DATA, "only the text can be at fault");
    sp_fuzz_read_source(text);
}
