/* pprof's profile.proto, gzipped. The fields of a protocol buffer may come in any order, so each
 * string, function and location is written when it is first needed. */
#include <stdio.h>

#include "formats/base/interner.h"
#include "formats/base/text.h"
#include "formats/export/exporter.h"
#include "formats/export/gzip.h"

enum profile_field {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE,
    PROFILE_MAPPING,
    PROFILE_LOCATION,
    PROFILE_FUNCTION,
    PROFILE_STRING,
    PROFILE_TIME = 9,
    PROFILE_DURATION,
    PROFILE_PERIOD_TYPE,
    PROFILE_PERIOD,
    PROFILE_COMMENT,
};

/* clang-format off */
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { MAPPING_ID = 1, MAPPING_LIMIT = 3, MAPPING_FILE = 5, MAPPING_BUILD_ID, MAPPING_HAS_FUNCTIONS,
       MAPPING_HAS_FILES, MAPPING_HAS_LINES, MAPPING_HAS_INLINES };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYMBOL, FUNCTION_FILE, FUNCTION_LINE };
enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };
/* clang-format on */

/* Samples that agree in these become one. */
struct group_key {
    uint32_t stack_id, named_thread_id, unwind, region_path;
};

struct pprof {
    const struct sp_profile *profile;
    struct sp_gzip gzip;
    struct sp_buffer message, part;
    struct sp_interner strings, functions, groups;
    SP_VECTOR(struct sp_stack_weight) group_weights;
    SP_VECTOR(bool) written_locations;  /* by the id of the innermost frame */
    SP_VECTOR(uint64_t) mapping_limits; /* by module; 0 for one that is not used */
};

static void free_pprof(struct pprof *pprof)
{
    sp_gzip_free(&pprof->gzip);
    sp_buffer_free(&pprof->message);
    sp_buffer_free(&pprof->part);
    sp_interner_free(&pprof->strings);
    sp_interner_free(&pprof->functions);
    sp_interner_free(&pprof->groups);
    sp_vector_free(&pprof->group_weights);
    sp_vector_free(&pprof->written_locations);
    sp_vector_free(&pprof->mapping_limits);
}

static void put_number(struct sp_buffer *buffer, unsigned field, uint64_t value)
{
    sp_buffer_varint(buffer, field << 3 | WIRE_VARINT);
    sp_buffer_varint(buffer, value);
}

static void put_bytes(struct sp_buffer *buffer, unsigned field, const void *data, size_t size)
{
    sp_buffer_varint(buffer, field << 3 | WIRE_BYTES);
    sp_buffer_varint(buffer, size);
    sp_buffer_append(buffer, data, size);
}

/* Empties `message`. */
static void put_message(struct sp_buffer *buffer, unsigned field, struct sp_buffer *message)
{
    put_bytes(buffer, field, message->data, message->size);
    if (message->failed)
        buffer->failed = true;
    message->size = 0;
}

/* Its index in the string table. A failure shows when the output is next drained. */
static uint32_t string_index(struct pprof *pprof, const char *text)
{
    size_t known = pprof->strings.keys.count;
    uint32_t number = 0;
    text = text ?: "";
    SP_AUTO(sp_error_destroy)
    struct sp_error *error = sp_intern_string(&pprof->strings, text, &number);
    if (error != NULL)
        pprof->gzip.buffer.failed = true;
    if (number == known)
        put_bytes(&pprof->gzip.buffer, PROFILE_STRING, text, strlen(text));
    return number;
}

static void put_type(struct pprof *pprof, enum profile_field field, const char *name,
                     const char *unit)
{
    put_number(&pprof->message, TYPE_NAME, string_index(pprof, name));
    put_number(&pprof->message, TYPE_UNIT, string_index(pprof, unit));
    put_message(&pprof->gzip.buffer, field, &pprof->message);
}

static void put_comment(struct pprof *pprof, const char *topic, const char *text)
{
    if (!text || !*text)
        return;
    /* pprof prints comments as they are, above every report. */
    sp_append_printable(&pprof->part, topic);
    sp_buffer_text(&pprof->part, ": ");
    sp_append_printable(&pprof->part, text);
    put_number(&pprof->gzip.buffer, PROFILE_COMMENT,
               string_index(pprof, sp_buffer_string(&pprof->part)));
    if (pprof->part.failed)
        pprof->gzip.buffer.failed = true;
    pprof->part.size = 0;
}

static void put_header(struct pprof *pprof)
{
    const struct sp_profile *profile = pprof->profile;
    const struct sp_profile_event *event = profile->event;
    struct sp_buffer *out = &pprof->gzip.buffer;
    string_index(pprof, "");
    put_type(pprof, PROFILE_SAMPLE_TYPE, "samples", "count");
    put_type(pprof, PROFILE_SAMPLE_TYPE, event->name, event->unit_name);
    put_type(pprof, PROFILE_PERIOD_TYPE, event->name, event->unit_name);
    if (event->recorded.samples)
        put_number(out, PROFILE_PERIOD, event->recorded.weight / event->recorded.samples);
    if (sp_profile_start_ns(profile->run) != SP_UNKNOWN)
        put_number(out, PROFILE_TIME, sp_profile_start_ns(profile->run));
    uint64_t duration_ns = 0;
    SP_FOR_EACH (run, &profile->runs) {
        if (run->selected)
            duration_ns += run->duration_ns;
    }
    put_number(out, PROFILE_DURATION, duration_ns);
    put_comment(pprof, "command", profile->run->command);
    put_comment(pprof, "host", profile->run->host);
    put_comment(pprof, "filters", profile->filters);
    SP_FOR_EACH (label, &profile->labels)
        put_comment(pprof, label->key, label->value);
    SP_FOR_EACH (diagnostic, &profile->diagnostics)
        put_comment(pprof, diagnostic->severity, diagnostic->advice);
}

/* pprof keeps the file with the function, so one function with lines in two files is two. */
static struct sp_error *function_id_of(struct pprof *pprof, const struct sp_profile_frame *frame,
                                       uint32_t *id)
{
    const struct sp_profile_function *function =
        &pprof->profile->functions.items[frame->function_id];
    uint32_t key[] = {frame->function_id, frame->file_id ?: function->file_id}, number;
    size_t known = pprof->functions.keys.count;
    SP_TRY(sp_intern(&pprof->functions, key, sizeof key, &number));
    *id = number + 1;
    if (number < known)
        return NULL;
    struct sp_buffer *message = &pprof->part;
    put_number(message, FUNCTION_ID, *id);
    put_number(message, FUNCTION_NAME, string_index(pprof, function->name));
    /* Where the two names are equal, pprof takes the name for raw and cuts <...> and (...) out. */
    if (frame->symbol && strcmp(frame->symbol, function->name) != 0)
        put_number(message, FUNCTION_SYMBOL, string_index(pprof, frame->symbol));
    put_number(message, FUNCTION_FILE, string_index(pprof, pprof->profile->files.items[key[1]]));
    put_number(message, FUNCTION_LINE, key[1] == function->file_id ? function->line : 0);
    put_message(&pprof->gzip.buffer, PROFILE_FUNCTION, message);
    return NULL;
}

/* A location is an address: the frame at `depth`, and those that it was inlined into. */
static struct sp_error *put_location(struct pprof *pprof, uint32_t stack_id, uint32_t depth)
{
    const struct sp_profile_frame *frame = sp_profile_frame_at(pprof->profile, stack_id, depth);
    struct sp_buffer *message = &pprof->message;
    pprof->written_locations.items[frame->id] = true;
    put_number(message, LOCATION_ID, frame->id);
    put_number(message, LOCATION_MAPPING, frame->module_id);
    put_number(message, LOCATION_ADDRESS, frame->address);
    uint64_t *limit = &pprof->mapping_limits.items[frame->module_id];
    *limit = SP_MAX(*limit, SP_MIN(frame->address, UINT64_MAX - 1) + 1);
    do {
        frame = sp_profile_frame_at(pprof->profile, stack_id, depth);
        uint32_t function_id;
        SP_TRY(function_id_of(pprof, frame, &function_id));
        put_number(&pprof->part, LINE_FUNCTION, function_id);
        put_number(&pprof->part, LINE_NUMBER, frame->line);
        put_message(message, LOCATION_LINE, &pprof->part);
    } while (frame->inlined && ++depth < pprof->profile->stacks.items[stack_id].depth);
    put_message(&pprof->gzip.buffer, PROFILE_LOCATION, message);
    return NULL;
}

static void put_label(struct pprof *pprof, struct sp_buffer *sample, const char *key,
                      const char *text)
{
    if (!text || !*text)
        return;
    put_number(&pprof->part, LABEL_KEY, string_index(pprof, key));
    put_number(&pprof->part, LABEL_TEXT, string_index(pprof, text));
    put_message(sample, SAMPLE_LABEL, &pprof->part);
}

static void put_labels(struct pprof *pprof, struct sp_buffer *sample, const struct group_key *key)
{
    const struct sp_profile_named_thread *named =
        &pprof->profile->named_threads.items[key->named_thread_id];
    const struct sp_profile_thread *thread = &pprof->profile->threads.items[named->thread_id];
    const struct sp_profile_process *process = sp_profile_process_of(pprof->profile, thread->id);
    char pid[24], tid[24];
    snprintf(pid, sizeof pid, "%lld", (long long)process->pid);
    snprintf(tid, sizeof tid, "%lld", (long long)thread->tid);
    put_label(pprof, sample, "thread", named->name);
    put_label(pprof, sample, "process", process->name);
    put_label(pprof, sample, "pid", pid);
    put_label(pprof, sample, "tid", tid);
    put_label(pprof, sample, "unwind", sp_profile_unwind_name(key->unwind));
    put_label(pprof, sample, "region", sp_interned_string(&pprof->strings, key->region_path));
}

static struct sp_error *put_sample(struct pprof *pprof, const struct group_key *key,
                                   struct sp_stack_weight cost)
{
    const struct sp_profile *profile = pprof->profile;
    SP_AUTO_BUFFER struct sp_buffer sample = {0}, packed = {0};
    bool continues_location = false;
    for (uint32_t depth = 0; depth < profile->stacks.items[key->stack_id].depth; depth++) {
        const struct sp_profile_frame *frame = sp_profile_frame_at(profile, key->stack_id, depth);
        if (!continues_location && !pprof->written_locations.items[frame->id])
            SP_TRY(put_location(pprof, key->stack_id, depth));
        if (!continues_location)
            sp_buffer_varint(&packed, frame->id);
        continues_location = frame->inlined;
    }
    put_message(&sample, SAMPLE_LOCATION, &packed);
    sp_buffer_varint(&packed, cost.samples);
    sp_buffer_varint(&packed, cost.weight);
    put_message(&sample, SAMPLE_VALUE, &packed);
    put_labels(pprof, &sample, key);
    put_message(&pprof->gzip.buffer, PROFILE_SAMPLE, &sample);
    return sp_gzip_drain(&pprof->gzip);
}

/* The flags say that there is nothing left to look up, so pprof needs no binary. */
static void put_mapping(struct pprof *pprof, const struct sp_profile_module *module, uint32_t id)
{
    struct sp_buffer *message = &pprof->message;
    put_number(message, MAPPING_ID, id);
    put_number(message, MAPPING_LIMIT, pprof->mapping_limits.items[id]);
    put_number(message, MAPPING_FILE, string_index(pprof, module->path ?: module->name));
    put_number(message, MAPPING_BUILD_ID, string_index(pprof, module->build_id));
    for (unsigned flag = MAPPING_HAS_FUNCTIONS; flag <= MAPPING_HAS_INLINES; flag++)
        put_number(message, flag, 1);
    put_message(&pprof->gzip.buffer, PROFILE_MAPPING, message);
}

static struct sp_error *add_to_group(void *context, const struct sp_profile_sample *sample)
{
    struct pprof *pprof = context;
    const char *path = pprof->profile->regions.items[sample->region_id].path;
    struct group_key key = {sample->stack_id, sample->named_thread_id, sample->unwind,
                            path ? string_index(pprof, path) : 0};
    uint32_t number;
    SP_TRY(sp_intern(&pprof->groups, &key, sizeof key, &number));
    SP_TRY(sp_vector_resize(&pprof->group_weights, pprof->groups.keys.count));
    pprof->group_weights.items[number].weight += sample->weight;
    pprof->group_weights.items[number].samples++;
    return sp_gzip_drain(&pprof->gzip);
}

struct sp_error *sp_export_pprof(const struct sp_profile *profile, struct sp_output *output)
{
    __attribute__((cleanup(free_pprof))) struct pprof pprof = {.profile = profile};
    SP_TRY(sp_gzip_open(&pprof.gzip, output));
    SP_TRY(sp_vector_resize(&pprof.written_locations, profile->frames.count));
    SP_TRY(sp_vector_resize(&pprof.mapping_limits, profile->modules.count));
    put_header(&pprof);
    SP_TRY(profile->for_each_sample(profile, SP_ORDER_STORED, add_to_group, &pprof));
    for (size_t i = 0; i < pprof.groups.keys.count; i++) {
        const struct group_key *key = (const void *)pprof.groups.keys.items[i].data;
        SP_TRY(put_sample(&pprof, key, pprof.group_weights.items[i]));
    }
    /* pprof takes the first mapping for the program's. */
    for (int programs = 1; programs >= 0; programs--) {
        for (uint32_t id = 1; id < profile->modules.count; id++) {
            const struct sp_profile_module *module = &profile->modules.items[id];
            bool is_program = module->id && module->name[0] != '[' && !strstr(module->name, ".so");
            if (pprof.mapping_limits.items[id] && is_program == programs)
                put_mapping(&pprof, module, id);
        }
    }
    return sp_gzip_finish(&pprof.gzip);
}
