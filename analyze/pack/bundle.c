#include "analyze/pack/bundle.h"

#include "analyze/module/generated_memory.h"
#include "analyze/pack/needs.h"
#include "analyze/source/source.h"
#include "formats/base/file.h"
#include "formats/spool/chunk_index.h"
#include "formats/spool/encoder.h"

struct bundle {
    const struct sp_bundle_options *options;
    struct sp_bundle_result *result;
    struct sp_source *source;
    bool copies_input; /* so the encoder only adds attachments */
    struct sp_encoder *encoder;
    uint32_t next_chunk;
    struct sp_attachments *attachments;
    struct sp_needs needs;
    struct sp_interner added; /* a role, then a name */
    SP_VECTOR(uint64_t) kernel_addresses;

    struct sp_chunk_sink chunk_sink;
    struct sp_sink record_sink, kernel_symbol_sink;
    struct sp_module_file_visitor file_visitor;
};

static void free_bundle(struct bundle *bundle)
{
    sp_source_destroy(bundle->source);
    sp_encoder_destroy(bundle->encoder);
    sp_attachments_destroy(bundle->attachments);
    sp_needs_free(&bundle->needs);
    sp_interner_free(&bundle->added);
    sp_vector_free(&bundle->kernel_addresses);
}

static struct sp_error *write_out(const struct bundle *bundle, const void *data, size_t size)
{
    return sp_write_all(bundle->options->fd, data, size, bundle->options->output_name);
}

static struct sp_error *write_chunk(struct sp_chunk_sink *sink, struct sp_chunk *chunk)
{
    struct bundle *bundle = SP_CONTAINER_OF(sink, struct bundle, chunk_sink);
    SP_AUTO(sp_chunk_destroy) struct sp_chunk *owned = chunk;
    if (bundle->copies_input && owned->header.kind != SP_CHUNK_ATTACHMENTS)
        return NULL;
    SP_AUTO_BUFFER struct sp_buffer sealed = {0};
    owned->header.number = bundle->next_chunk++;
    SP_TRY(sp_chunk_seal(owned, &bundle->source->recording, true, &sealed));
    return write_out(bundle, sealed.data, sealed.size);
}

/* Up to the end of its last whole chunk. Damage, and records of later versions, stay as they are.
 */
static struct sp_error *copy_spool(struct bundle *bundle)
{
    struct sp_chunk_index index = {.fd = bundle->source->fd, .name = bundle->source->name};
    struct sp_error *error = sp_chunk_index_build(&index);
    SP_AUTO_FREE struct sp_chunk_place *places = index.places.items;
    SP_TRY(error);
    uint64_t end = SP_SPOOL_HEADER_SIZE;
    if (index.places.count) {
        const struct sp_chunk_place *last = &places[index.places.count - 1];
        end = last->payload_offset + sp_chunk_payload_size(&last->header);
        bundle->next_chunk = last->header.number + 1;
    }
    uint8_t block[1 << 16];
    size_t got;
    for (uint64_t offset = 0; offset < end; offset += got) {
        size_t wanted = SP_MIN(sizeof block, end - offset);
        SP_TRY(sp_read_at(index.fd, block, wanted, offset, &got, index.name));
        if (got < wanted)
            return sp_error_new("%s became shorter while it was read", index.name);
        SP_TRY(write_out(bundle, block, got));
    }
    return NULL;
}

static struct sp_error *begin_output(struct bundle *bundle)
{
    uint8_t header[SP_SPOOL_HEADER_SIZE];
    size_t got;
    SP_TRY(sp_read_at(bundle->source->fd, header, SP_MARKER_SIZE, 0, &got, bundle->source->name));
    bundle->copies_input = got == SP_MARKER_SIZE && memcmp(header, sp_spool_magic, got) == 0;
    SP_TRY(sp_encoder_create(&bundle->source->recording, &bundle->chunk_sink, &bundle->encoder));
    if (bundle->copies_input)
        return copy_spool(bundle);
    sp_spool_header_encode(&bundle->source->recording, header);
    return write_out(bundle, header, sizeof header);
}

static struct sp_error *take_record(struct sp_sink *sink, const struct sp_record *record)
{
    struct bundle *bundle = SP_CONTAINER_OF(sink, struct bundle, record_sink);
    bool is_jit_file = record->type == SP_RECORD_FILE && (record->file.role == SP_FILE_PERF_MAP ||
                                                          record->file.role == SP_FILE_JITDUMP);
    if (record->type == SP_RECORD_FILE && !is_jit_file)
        SP_TRY(sp_attachments_add(bundle->attachments, &record->file));
    SP_TRY(sp_needs_observe(&bundle->needs, record));
    return bundle->copies_input ? NULL : sp_encoder_add(bundle->encoder, record);
}

static struct sp_error *read_input(struct bundle *bundle)
{
    struct sp_source *source = bundle->source;
    SP_TRY(sp_source_attachments(source, false, &bundle->record_sink));
    for (bool ended = false, damaged = false;;) {
        const struct sp_record *record;
        SP_TRY(source->operations->next(source, &record));
        if (!record)
            return NULL;
        ended |= record->type == SP_RECORD_END;
        damaged |= record->type == SP_RECORD_GAP && record->gap.reason == SP_GAP_DAMAGED;
        bundle->result->intact = ended && !damaged;
        SP_TRY(take_record(&bundle->record_sink, record));
    }
}

static int compare_addresses(const void *left, const void *right)
{
    return SP_COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static int compare_with_symbol(const void *key, const void *item)
{
    const struct sp_kernel_symbol_record *symbol = key;
    uint64_t address = *(const uint64_t *)item;
    return address < symbol->start ? 1 : address - symbol->start < symbol->size ? 0 : -1;
}

static struct sp_error *take_kernel_symbol(struct sp_sink *sink, const struct sp_record *record)
{
    struct bundle *bundle = SP_CONTAINER_OF(sink, struct bundle, kernel_symbol_sink);
    bool needed = record->type != SP_RECORD_KERNEL_SYMBOL ||
                  bsearch(&record->kernel_symbol, bundle->kernel_addresses.items,
                          bundle->kernel_addresses.count, sizeof(uint64_t), compare_with_symbol);
    return needed ? sp_encoder_add(bundle->encoder, record) : NULL;
}

static struct sp_error *add_kernel_symbols(struct bundle *bundle)
{
    struct sp_source *source = bundle->source;
    if (!source->operations->find_kernel_symbols || !bundle->needs.kernel_addresses.count)
        return NULL;
    SP_MAP_FOR_EACH (entry, &bundle->needs.kernel_addresses)
        SP_TRY(sp_vector_push(&bundle->kernel_addresses, entry->key));
    sp_vector_sort(&bundle->kernel_addresses, compare_addresses);
    return source->operations->find_kernel_symbols(source, &bundle->kernel_symbol_sink);
}

static struct sp_error *is_new_file(struct bundle *bundle, enum sp_file_role role, const char *name,
                                    bool *is_new)
{
    SP_AUTO_BUFFER struct sp_buffer key = {0};
    SP_AUTO_CLOSE int attached = -1;
    size_t known = bundle->added.keys.count;
    uint32_t number;
    sp_buffer_printf(&key, "%u %s", role, name);
    SP_TRY(sp_buffer_check(&key));
    SP_TRY(sp_intern(&bundle->added, key.data, key.size, &number));
    if (number == known)
        SP_TRY(sp_attachments_open(bundle->attachments, role, name, &attached));
    *is_new = number == known && attached < 0;
    return NULL;
}

static struct sp_error *add_file(struct sp_module_file_visitor *visitor, enum sp_file_role role,
                                 const char *name, struct sp_bytes contents)
{
    struct bundle *bundle = SP_CONTAINER_OF(visitor, struct bundle, file_visitor);
    bool is_new;
    SP_TRY(is_new_file(bundle, role, name, &is_new));
    if (!is_new)
        return NULL;
    struct sp_record record = {.type = SP_RECORD_FILE,
                               .file = {.role = role, .name = name, .total_size = contents.size}};
    for (struct sp_file_record *piece = &record.file; piece->offset < contents.size;
         piece->offset += piece->data.size) {
        piece->data = (struct sp_bytes){contents.data + piece->offset,
                                        SP_MIN(contents.size - piece->offset, SP_MAX_FILE_PIECE)};
        SP_TRY(sp_encoder_add(bundle->encoder, &record));
    }
    bundle->result->added_files++;
    bundle->result->added_bytes += contents.size;
    return NULL;
}

static struct sp_error *add_binary(struct bundle *bundle, const struct sp_map_record *mapping)
{
    struct sp_module_search search = bundle->options->search;
    search.attachments = bundle->attachments;
    SP_AUTO(sp_module_destroy) struct sp_module *module = NULL;
    SP_TRY(sp_module_open(&search, mapping, &module));
    const struct sp_module_info *info = sp_module_info(module);
    if (!info->found && mapping->path[0] == '/' && mapping->path[1] != '/') {
        bundle->result->missing_binaries++;
        bundle->options->report_missing(info);
    }
    return sp_module_each_file(module, &bundle->file_visitor);
}

struct sp_error *sp_bundle_write(const struct sp_bundle_options *options,
                                 struct sp_bundle_result *result)
{
    __attribute__((cleanup(free_bundle))) struct bundle bundle = {
        .options = options,
        .result = result,
        .chunk_sink = {write_chunk},
        .record_sink = {take_record},
        .kernel_symbol_sink = {take_kernel_symbol},
        .file_visitor = {add_file},
    };
    *result = (struct sp_bundle_result){0};
    SP_TRY(sp_source_open(options->input, (struct sp_source_options){0}, &bundle.source));
    SP_TRY(sp_attachments_create(&bundle.attachments));
    bundle.needs.arch = bundle.source->recording.arch;
    SP_TRY(begin_output(&bundle));
    SP_TRY(read_input(&bundle));
    SP_TRY(add_kernel_symbols(&bundle));
    SP_FOR_EACH (binary, &bundle.needs.binaries) {
        if ((*binary)->needed && !sp_is_generated_memory(&(*binary)->mapping))
            SP_TRY(add_binary(&bundle, &(*binary)->mapping));
    }
    return sp_encoder_flush(bundle.encoder);
}
