#include "analyze/ingest/callgrind_files.h"

void sp_callgrind_files_free(struct sp_callgrind_files *files)
{
    sp_text_reader_destroy(SP_TAKE(files->reader));
    sp_buffer_free(&files->file);
}

static struct sp_error *take(struct sp_sink *sink, const struct sp_record *record)
{
    return sp_run_take(SP_CONTAINER_OF(sink, struct sp_callgrind_files, sink)->run, record);
}

struct sp_error *sp_callgrind_files_add(struct sp_callgrind_files *files,
                                        const struct sp_file_record *piece, struct sp_run *run)
{
    struct sp_buffer *file = &files->file;
    if (piece->total_size > SP_LARGEST_TEXT)
        return sp_error_bad_data("%s is larger than the limit of %d GiB for text", piece->name,
                                 (int)(SP_LARGEST_TEXT >> 30));
    if (!piece->offset)
        file->size = 0;
    if (piece->offset != file->size || file->size > piece->total_size)
        return NULL;
    sp_buffer_append(file, piece->data.data, piece->data.size);
    SP_TRY(sp_buffer_check(file));
    if (file->size != piece->total_size)
        return NULL;

    files->run = run;
    files->sink.take = take;
    if (!files->reader)
        SP_TRY(sp_text_reader_create(&sp_callgrind_format, &files->sink, &files->reader));
    files->reader->line_count = 0;
    struct sp_error *error =
        sp_text_reader_feed(files->reader, (struct sp_bytes){file->data, file->size});
    sp_buffer_free(file);
    return sp_error_context(error, "%s", piece->name);
}
