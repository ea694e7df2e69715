#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

#include "analyze/cli/commands.h"
#include "analyze/source/source.h"
#include "formats/base/arguments.h"
#include "formats/base/text.h"
#include "formats/spool/goroutine_reads.h"
#include "formats/spool/layout.h"

static const char help[] =
    "Usage: sp-analyze dump [OPTION]... INPUT\n"
    "Print the raw records of a spool or a perf.data file as JSON lines: the header, the\n"
    "attachments, then the timeline. The output is for people, and may change.\n"
    "\n"
    "  --stack-bytes        give each sample's stack copy as \"stack\", in hex\n"
    "  -h, --help           show this help\n";

struct dump {
    struct sp_sink sink;
    bool stack_bytes;
};

/* The constructors give NULL without memory, which jansson's setters pass on as failure. */
static json_t *text_value(const char *text)
{
    SP_AUTO_BUFFER struct sp_buffer valid = {0};
    sp_append_utf8(&valid, text ? text : "");
    return json_string(sp_buffer_string(&valid));
}

static json_t *hex_value(struct sp_bytes bytes)
{
    SP_AUTO_FREE char *digits = malloc(2 * bytes.size + 1);
    if (digits)
        sp_format_hex(digits, bytes.data, bytes.size);
    return json_string_nocheck(digits);
}

static json_t *address_value(uint64_t address)
{
    char text[sizeof "0xffffffffffffffff"];
    snprintf(text, sizeof text, "0x%" PRIx64, address);
    return json_string_nocheck(text);
}

/* `known` has a bit for each of the first 64 addresses; the others are null. */
static json_t *address_array(const uint64_t *addresses, size_t count, uint64_t known)
{
    json_auto_t *array = json_array();
    for (size_t i = 0; i < count; i++) {
        bool is_known = i >= 64 || known >> i & 1;
        if (json_array_append_new(array, is_known ? address_value(addresses[i]) : json_null()))
            return NULL;
    }
    return SP_TAKE(array);
}

static int set_integer(json_t *object, const char *key, uint64_t value)
{
    return json_object_set_new(object, key, json_integer((json_int_t)value));
}

/* Pairs of an address and the word there. */
static json_t *far_words_value(struct sp_bytes bytes)
{
    json_auto_t *words = json_array();
    struct sp_far_words list = sp_far_words_over(bytes);
    while (sp_far_words_next(&list)) {
        const uint64_t pair[] = {list.address, list.value};
        if (json_array_append_new(words, address_array(pair, 2, UINT64_MAX)))
            return NULL;
    }
    return json_incref(words);
}

static json_t *goroutine_value(struct sp_bytes bytes)
{
    struct sp_goroutine_reads reads = sp_goroutine_reads_in(bytes);
    return json_pack("{s:o, s:o, s:o, s:I}", "calls", far_words_value(reads.calls), "after",
                     far_words_value(reads.after), "before", far_words_value(reads.before),
                     "lead_ns", (json_int_t)reads.lead_ns);
}

static int set_words_outside_copy(json_t *object, const struct sp_sample_record *sample,
                                  bool stack_bytes)
{
    if (stack_bytes && sample->flags & SP_SAMPLE_HAS_RED_ZONE) {
        uint64_t distances[SP_RED_ZONE_WORDS];
        for (size_t i = 0; i < SP_RED_ZONE_WORDS; i++)
            distances[i] = sample->red_zone[i];
        if (json_object_set_new(object, "red_zone",
                                address_array(distances, SP_RED_ZONE_WORDS, UINT64_MAX)))
            return -1;
    }
    if (!(sample->flags & SP_SAMPLE_HAS_FAR_STACK))
        return 0;
    const struct sp_far_stack *far = &sample->far_stack;
    if (set_integer(object, "far_delay_ns", far->delay_ns))
        return -1;
    if (sample->flags & SP_SAMPLE_FAR_STACK_IS_GOROUTINE)
        return stack_bytes && json_object_set_new(object, "goroutine", goroutine_value(far->words));
    return set_integer(object, "far_intact_size", far->intact_size) ||
           (stack_bytes && json_object_set_new(object, "far_stack", far_words_value(far->words)));
}

static int set_sample(json_t *object, const struct sp_sample_record *sample, bool stack_bytes)
{
    uint64_t mask = sample->register_mask;
    size_t register_count = mask ? 64 - (size_t)__builtin_clzll(mask) : 0;
    return set_integer(object, "event", sample->event) || set_integer(object, "cpu", sample->cpu) ||
           set_integer(object, "flags", sample->flags) ||
           set_integer(object, "weight", sample->weight) ||
           json_object_set_new(object, "ip", address_value(sample->ip)) ||
           json_object_set_new(object, "registers",
                               address_array(sample->registers, register_count, mask)) ||
           json_object_set_new(
               object, "kernel_chain",
               address_array(sample->kernel_chain, sample->kernel_chain_length, UINT64_MAX)) ||
           json_object_set_new(
               object, "user_chain",
               address_array(sample->user_chain, sample->user_chain_length, UINT64_MAX)) ||
           (sample->heap_address &&
            (json_object_set_new(object, "heap_address", address_value(sample->heap_address)) ||
             set_integer(object, "heap_size", sample->heap_size))) ||
           set_integer(object, "stack_size", sample->stack.size) ||
           (stack_bytes && json_object_set_new(object, "stack", hex_value(sample->stack))) ||
           (sample->flags & SP_SAMPLE_HAS_PYTHON_FRAMES &&
            json_object_set_new(object, "python_frames", hex_value(sample->python_frames))) ||
           set_words_outside_copy(object, sample, stack_bytes);
}

static int set_field(json_t *object, const struct sp_record *record, const struct sp_field *field)
{
    const void *value = (const char *)record + field->offset;
    bool is_address = strcmp(field->name, "start") == 0 || strcmp(field->name, "address") == 0;
    switch (field->kind) {
    case SP_FIELD_U32:
        return set_integer(object, field->name, *(const uint32_t *)value);
    case SP_FIELD_U64:
        return is_address ? json_object_set_new(object, field->name,
                                                address_value(*(const uint64_t *)value))
                          : set_integer(object, field->name, *(const uint64_t *)value);
    case SP_FIELD_STRING:
        return json_object_set_new(object, field->name, text_value(*(const char *const *)value));
    default:
        return record->type == SP_RECORD_FILE
                   ? set_integer(object, "size", record->file.data.size)
                   : json_object_set_new(object, field->name,
                                         hex_value(*(const struct sp_bytes *)value));
    }
}

static struct sp_error *print_line(const json_t *object)
{
    if (json_dumpf(object, stdout, JSON_COMPACT | JSON_ENSURE_ASCII) != 0 || putchar('\n') == EOF)
        return sp_error_os(errno, "cannot write to standard output");
    return NULL;
}

static struct sp_error *print_record(struct sp_sink *sink, const struct sp_record *record)
{
    const struct dump *dump = SP_CONTAINER_OF(sink, struct dump, sink);
    const struct sp_record_layout *layout = sp_record_layout(record->type);
    json_auto_t *object =
        json_pack("{ss sI sI sI}", "type", layout->name, "time_ns", (json_int_t)record->time_ns,
                  "pid", (json_int_t)record->pid, "tid", (json_int_t)record->tid);
    SP_TRY_ALLOC(object);
    for (size_t i = 0; i < layout->field_count; i++)
        SP_TRY_ALLOC(set_field(object, record, &layout->fields[i]) == 0);
    if (record->type == SP_RECORD_SAMPLE)
        SP_TRY_ALLOC(set_sample(object, &record->sample, dump->stack_bytes) == 0);
    return print_line(object);
}

static struct sp_error *print_header(const struct sp_recording *recording)
{
    json_auto_t *object = json_pack(
        "{ss so sI sI sI sI sI}", "type", "header", "recording_id",
        hex_value((struct sp_bytes){recording->id, sizeof recording->id}), "segment",
        (json_int_t)recording->segment, "arch", (json_int_t)recording->arch, "origin_ns",
        (json_int_t)recording->origin_ns, "origin_unix_ns", (json_int_t)recording->origin_unix_ns,
        "start_ns", (json_int_t)recording->start_ns);
    SP_TRY_ALLOC(object);
    return print_line(object);
}

static struct sp_error *print_all(const char *path, struct dump *dump)
{
    SP_AUTO(sp_source_destroy) struct sp_source *source = NULL;
    SP_TRY(sp_source_open(path, (struct sp_source_options){0}, &source));
    SP_TRY(print_header(&source->recording));
    SP_TRY(sp_source_attachments(source, false, &dump->sink));
    bool ended = false, damaged = false;
    for (;;) {
        const struct sp_record *record;
        SP_TRY(source->operations->next(source, &record));
        if (!record)
            break;
        ended |= record->type == SP_RECORD_END;
        damaged |= record->type == SP_RECORD_GAP && record->gap.reason == SP_GAP_DAMAGED;
        SP_TRY(print_record(&dump->sink, record));
    }
    if (damaged || !ended)
        sp_cli_notice("warning: %s is %s", source->name,
                      damaged ? "damaged" : "cut short, or still being written");
    return NULL;
}

struct sp_error *sp_command_dump(int argc, char **argv, enum sp_exit_status *status)
{
    static const struct option options[] = {
        {"stack-bytes", no_argument, NULL, 's'}, {"help", no_argument, NULL, 'h'}, {0}};
    struct dump dump = {.sink = {print_record}};
    *status = SP_EXIT_OK;
    for (int option = 0; option != -1;) {
        SP_TRY(sp_next_option(argc, argv, ":h", options, &option));
        if (option == 'h') {
            fputs(help, stdout);
            return NULL;
        }
        dump.stack_bytes |= option == 's';
    }
    if (argc - optind != 1)
        return sp_error_usage("dump takes one spool or perf.data file");
    return print_all(argv[optind], &dump);
}
