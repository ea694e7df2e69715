#include "analyze/listing/recorded_code.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "analyze/module/module_files.h"
#include "analyze/source/source.h"
#include "formats/base/clock.h"
#include "formats/base/file.h"
#include "formats/base/text.h"
#include "formats/spool/chunk.h"

enum {
    /* A symbol that claims more is not taken for a function. */
    LONGEST_FUNCTION = 16 << 20,
};

struct module_entry {
    bool is_open;
    struct sp_module_code code;
    uint64_t attached_size; /* of the binary, where a recording's file is named by it */
};

struct sp_recorded_code {
    const struct sp_database *database;
    const struct sp_profile *profile;
    struct sp_module_search search;
    struct sp_attachments *attachments; /* NULL until a module is opened */
    struct sp_sink sink;
    SP_VECTOR(struct module_entry) modules;
    struct sp_arena texts;
};

struct sp_error *sp_recorded_code_create(const struct sp_database *database,
                                         const struct sp_profile *profile,
                                         const struct sp_module_search *search,
                                         struct sp_recorded_code **recorded)
{
    SP_AUTO(sp_recorded_code_destroy) struct sp_recorded_code *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->database = database;
    new->profile = profile;
    new->search = *search;
    SP_TRY(sp_vector_resize(&new->modules, profile->modules.count));
    *recorded = SP_TAKE(new);
    return NULL;
}

void sp_recorded_code_destroy(struct sp_recorded_code *recorded)
{
    if (!recorded)
        return;
    SP_FOR_EACH (entry, &recorded->modules) {
        if (entry->code.printer)
            sp_instruction_printer_destroy(entry->code.printer);
        sp_symbolizer_destroy(entry->code.symbolizer);
        sp_module_destroy(entry->code.module);
    }
    sp_vector_free(&recorded->modules);
    sp_attachments_destroy(recorded->attachments);
    sp_arena_free(&recorded->texts);
    free(recorded);
}

/* Reads "SIZE-MTIME", with which the keys of files start or end (formats/spool/binary_cache.h). */
static void parse_size_and_time(const char *text, struct sp_file_identity *file)
{
    char *end;
    file->size = strtoull(text, &end, 10);
    if (*end == '-')
        file->mtime_ns = strtoull(end + 1, &end, 10);
    if (*end == '-')
        file->inode = strtoull(end + 1, &end, 10);
}

/* The database lacks the size that is part of an attached file's name. */
static void note_attached_size(struct sp_recorded_code *recorded, const char *name)
{
    SP_FOR_EACH (module, &recorded->profile->modules) {
        if (!module->build_id || !sp_starts_with(name, module->build_id))
            continue;
        const char *rest = name + strlen(module->build_id);
        struct sp_file_identity file = {0};
        if (*rest == '-')
            parse_size_and_time(rest + 1, &file);
        if (file.size && (int64_t)file.mtime_ns == module->mtime_ns)
            recorded->modules.items[module->id].attached_size = file.size;
    }
}

static struct sp_error *take_attachment(struct sp_sink *sink, const struct sp_record *record)
{
    struct sp_recorded_code *recorded = SP_CONTAINER_OF(sink, struct sp_recorded_code, sink);
    if (record->type != SP_RECORD_FILE || sp_file_grows(record->file.role))
        return NULL;
    if (!record->file.offset)
        note_attached_size(recorded, record->file.name);
    return sp_attachments_add(recorded->attachments, &record->file);
}

static bool is_spool(int fd)
{
    char magic[SP_MARKER_SIZE];
    return pread(fd, magic, sizeof magic, 0) == sizeof magic &&
           memcmp(magic, sp_spool_magic, sizeof magic) == 0;
}

/* Standard input is only read at offsets, so a pipe or a terminal loses nothing. */
static int open_recording(const char *name)
{
    if (strcmp(name, "standard input") == 0)
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
    return sp_open_regular(AT_FDCWD, name, NULL);
}

/* A file that is gone, or is another recording by now, has nothing to give. */
static struct sp_error *take_files_of(struct sp_recorded_code *recorded,
                                      const struct sp_profile_run *run, const char *path,
                                      bool *found)
{
    SP_AUTO_CLOSE int fd = open_recording(path);
    if (fd < 0 || !is_spool(fd))
        return NULL;
    SP_AUTO(sp_source_destroy) struct sp_source *source = NULL;
    SP_AUTO(sp_error_destroy)
    struct sp_error *error = sp_source_over(fd, path, (struct sp_source_options){0}, &source);
    if (error && error->kind == SP_ERROR_NO_MEMORY)
        return SP_TAKE(error);
    if (error)
        return NULL;
    char id[2 * SP_RECORDING_ID_SIZE + 1];
    sp_format_hex(id, source->recording.id, SP_RECORDING_ID_SIZE);
    *found = strcmp(id, run->recording_id) == 0;
    if (!*found)
        return NULL;
    return sp_source_attachments(source, false, &recorded->sink);
}

/* A recording is looked for under the name that it was analyzed by, and beside the database. */
static struct sp_error *take_attached_files(struct sp_recorded_code *recorded)
{
    SP_TRY(sp_attachments_create(&recorded->attachments));
    recorded->search.attachments = recorded->attachments;
    recorded->sink.take = take_attachment;
    const char *database = recorded->database->name;
    SP_FOR_EACH (run, &recorded->profile->runs) {
        if (!run->selected || !run->source || !run->recording_id)
            continue;
        bool found = false;
        SP_TRY(take_files_of(recorded, run, run->source, &found));
        if (found)
            continue;
        SP_AUTO_BUFFER struct sp_buffer beside = {0};
        sp_buffer_append(&beside, database, (size_t)(sp_base_name(database) - database));
        sp_buffer_text(&beside, sp_base_name(run->source));
        SP_TRY_ALLOC(sp_buffer_string(&beside));
        SP_TRY(take_files_of(recorded, run, sp_buffer_string(&beside), &found));
    }
    return NULL;
}

/* What `_modules.identity` says: a file's key, where its names came from, and its name. */
struct stored_identity {
    struct sp_file_identity file;
    bool was_missing;
};

static struct sp_error *read_identity(void *context, sqlite3_stmt *row)
{
    struct stored_identity *identity = context;
    const char *text = (const char *)sqlite3_column_text(row, 0) ?: "";
    if (sqlite3_column_type(row, 1) == SQLITE_NULL)
        parse_size_and_time(text, &identity->file);
    identity->was_missing = sp_starts_with(text + strcspn(text, " "), " missing ");
    return NULL;
}

static struct sp_bytes parse_build_id(const char *hex, uint8_t bytes[SP_MAX_BUILD_ID_SIZE])
{
    size_t size = SP_MIN(strlen(hex) / 2, SP_MAX_BUILD_ID_SIZE);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
    return (struct sp_bytes){bytes, size};
}

/* For a binary of which the recording knows only the path, as a perf.data may. */
static bool predates_runs(const struct sp_profile *profile, const char *path)
{
    struct stat status;
    if (!path || stat(path, &status) != 0)
        return false;
    SP_FOR_EACH (run, &profile->runs) {
        if (run->selected && (int64_t)sp_timespec_ns(status.st_ctim) > sp_profile_start_ns(run))
            return false;
    }
    return true;
}

static struct sp_error *open_binary(struct sp_recorded_code *recorded,
                                    const struct sp_profile_module *module,
                                    struct module_entry *entry)
{
    struct sp_module_code *code = &entry->code;
    char sql[80];
    snprintf(sql, sizeof sql, "SELECT identity, build_id FROM _modules WHERE module_id = %" PRIu32,
             module->id);
    struct stored_identity identity = {0};
    SP_TRY(sp_database_each_row(recorded->database, sql, read_identity, &identity));
    /* The addresses of such a module are offsets in a file that was never seen. */
    if (identity.was_missing) {
        code->problem = "its binary was not found by the analysis; see 'sp-analyze info'";
        return NULL;
    }

    if (!recorded->attachments)
        SP_TRY(take_attached_files(recorded));
    uint8_t build_id[SP_MAX_BUILD_ID_SIZE];
    struct sp_map_record mapping = {.path = module->path, .file = identity.file};
    if (module->build_id) {
        mapping.file.build_id = parse_build_id(module->build_id, build_id);
        mapping.file.size = entry->attached_size;
        mapping.file.mtime_ns = (uint64_t)SP_MAX(module->mtime_ns, 0);
    }
    SP_TRY(sp_module_open(&recorded->search, &mapping, &code->module));
    code->problem = sp_module_info(code->module)->problem;
    bool has_identity = mapping.file.build_id.size || mapping.file.size;
    if (!code->problem && !has_identity &&
        !predates_runs(recorded->profile, code->module->binary_path))
        code->problem = "its binary has no build ID, and may have changed since the recording";
    return NULL;
}

static struct sp_error *open_printer(struct sp_recorded_code *recorded, struct sp_module_code *code)
{
    const struct sp_module_info *info = sp_module_info(code->module);
    if (!info->is_64_bit) {
        code->problem = "32-bit code is not disassembled";
        return NULL;
    }
    SP_AUTO(sp_error_destroy)
    struct sp_error *error = sp_instruction_printer_create(info->arch, &code->printer);
    if (error && error->kind == SP_ERROR_NO_MEMORY)
        return SP_TAKE(error);
    if (error)
        SP_TRY_ALLOC(code->problem = sp_arena_string(&recorded->texts, error->message));
    return NULL;
}

static struct sp_error *open_module(struct sp_recorded_code *recorded, uint32_t module_id)
{
    const struct sp_profile_module *module = &recorded->profile->modules.items[module_id];
    struct module_entry *entry = &recorded->modules.items[module_id];
    struct sp_module_code *code = &entry->code;
    const char *names_from = module->symbols_from ?: "";
    if (strcmp(names_from, "kallsyms") == 0)
        code->problem = "the kernel's code is not recorded";
    else if (strcmp(names_from, "jit") == 0)
        code->problem = "generated code is not recorded";
    else if (!module->path)
        code->problem = "it is not the code of any binary";
    else
        SP_TRY(open_binary(recorded, module, entry));
    if (!code->problem)
        SP_TRY(open_printer(recorded, code));
    if (!code->problem)
        SP_TRY(sp_symbolizer_create(code->module, &code->symbolizer));
    entry->is_open = true;
    return NULL;
}

struct sp_error *sp_recorded_code_of(struct sp_recorded_code *recorded, uint32_t module_id,
                                     const struct sp_module_code **code)
{
    if (!recorded->modules.items[module_id].is_open)
        SP_TRY(open_module(recorded, module_id));
    *code = &recorded->modules.items[module_id].code;
    return NULL;
}

struct sp_bytes sp_module_code_at(const struct sp_module_code *code, uint64_t address)
{
    return sp_elf_file_bytes_at(code->module->binary, address);
}

struct sp_instruction sp_module_code_decode(const struct sp_module_code *code, uint64_t address)
{
    struct sp_bytes bytes = sp_module_code_at(code, address);
    if (!bytes.size)
        return (struct sp_instruction){.kind = SP_INSTRUCTION_INVALID, .length = 1};
    return sp_instruction_decode(sp_module_info(code->module)->arch, bytes, address);
}

static bool may_end_a_call(const struct sp_module_code *code, uint64_t address)
{
    for (unsigned length = 2; length <= SP_LONGEST_INSTRUCTION; length++) {
        struct sp_instruction before = sp_module_code_decode(code, address + 1 - length);
        if (before.kind == SP_INSTRUCTION_CALL && before.length == length)
            return true;
    }
    return false;
}

struct sp_error *sp_module_code_around(const struct sp_module_code *code, uint64_t address,
                                       struct sp_span *span)
{
    SP_TRY(sp_symbolizer_extent(code->symbolizer, address, span));
    uint64_t size = span->end - span->start;
    if (span->start <= address && address < span->end && size <= LONGEST_FUNCTION &&
        size <= sp_module_code_at(code, span->start).size)
        return NULL;

    /* An interrupted frame's address starts an instruction, and a caller's is the last of one. */
    *span = (struct sp_span){0};
    if (sp_module_info(code->module)->arch == SP_ARCH_AARCH64)
        address -= address % sizeof(uint32_t);
    else if (may_end_a_call(code, address))
        return NULL;
    struct sp_instruction alone = sp_module_code_decode(code, address);
    if (alone.kind != SP_INSTRUCTION_INVALID)
        *span = (struct sp_span){.start = address, .end = address + alone.length};
    return NULL;
}
