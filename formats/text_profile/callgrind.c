/* Callgrind's format, version 1, which Cachegrind and other profilers write too. A file has parts,
 * each of them a header and a body. Files may be joined, and each part is read by itself. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#include "formats/base/map.h"
#include "formats/base/text.h"
#include "formats/text_profile/call_graph.h"
#include "formats/text_profile/counted_regions.h"
#include "formats/text_profile/reader.h"

#define BLANKS " \t"
#define FORMAT_COMMENT "# callgrind format"
#define UNKNOWN "???"

enum {
    MOST_POSITIONS = 3,
    MOST_CONTEXTS = 1 << 24,
};

/* Each has its own numbers for the names that are written only once. */
enum name_kind {
    OBJECT,
    FILE_NAME,
    FUNCTION,
    NAME_KINDS
};

/* What holds from part to part of one file. */
struct file_header {
    bool is_by_callgrind;
    uint32_t pid, thread;
    const char *command;
    size_t position_count, line_position; /* the latter is `position_count` if there are no lines */
    size_t event_count;
    uint32_t events[SP_MAX_EVENTS]; /* of each column */
};

/* What a context is known by. It has no padding. */
struct context_key {
    const char *name, *object, *file;
    uint64_t id;
};

/* The state of a part's body. */
struct part_body {
    bool has_begun, has_context, has_callee, awaits_call_cost;
    const char *object, *function_file, *file, *callee_object, *callee_file;
    uint32_t context, callee;
    uint64_t positions[MOST_POSITIONS];
    int64_t sums[SP_MAX_EVENTS]; /* by column */
};

struct callgrind_reader {
    struct sp_text_reader base;
    struct sp_frame_numbering numbering;
    struct sp_interner events, commands;
    struct sp_map command_by_pid;

    struct file_header header;
    struct sp_interner names;
    struct sp_map name_by_id[NAME_KINDS];

    struct part_body body;
    struct sp_interner context_keys;
    struct sp_call_graph graph;
    struct sp_part_ending ending;
    struct sp_counted_regions regions;
};

static struct callgrind_reader *callgrind_reader_of(struct sp_text_reader *reader)
{
    return SP_CONTAINER_OF(reader, struct callgrind_reader, base);
}

static bool has_line(const char *text, const char *start)
{
    while (*text && !sp_starts_with(text, start)) {
        text += strcspn(text, "\r\n");
        text += strspn(text, "\r\n");
    }
    return *text != 0;
}

static bool recognizes(const char *head, bool is_all)
{
    (void)is_all;
    if (sp_starts_with(head + strspn(head, " \t\r\n"), FORMAT_COMMENT))
        return true;
    return has_line(head, "events:") && has_line(head, "fn=");
}

static struct sp_error *pass_on(const struct callgrind_reader *self, struct sp_record record)
{
    return self->base.sink->take(self->base.sink, &record);
}

/* Words. */

static char *skip_blanks(char *text)
{
    return text + strspn(text, BLANKS);
}

/* Moves `*text` past the number and the blanks after it. */
static struct sp_error *take_number(char **text, uint64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoull(*text, &end, sp_starts_with(*text, "0x") ? 16 : 10);
    if (!isdigit((unsigned char)**text) || errno || (*end && !strchr(BLANKS ")", *end)))
        return sp_error_bad_data("'%.40s' is not a whole number that 64 bits hold", *text);
    *text = skip_blanks(end);
    return NULL;
}

static struct sp_error *keep(struct sp_interner *texts, const char *text, size_t length,
                             const char **kept)
{
    uint32_t number;
    SP_TRY(sp_intern(texts, text, length, &number));
    *kept = sp_interned_string(texts, number);
    return NULL;
}

/* "NAME", "(ID) NAME" or "(ID)". `*id` is the ID plus 1, or 0. */
static struct sp_error *take_name(struct callgrind_reader *self, enum name_kind kind, char *text,
                                  const char **name, uint64_t *id)
{
    *id = 0;
    if (text[0] != '(' || !isdigit((unsigned char)text[1]))
        return keep(&self->names, text, strlen(text), name);
    text++;
    SP_TRY(take_number(&text, id));
    (*id)++;
    if (*text != ')')
        return sp_error_bad_data("a name's number lacks its ')'");
    text = skip_blanks(text + 1);
    if (*text) {
        SP_TRY(keep(&self->names, text, strlen(text), name));
        return sp_map_set_pointer(&self->name_by_id[kind], *id, (void *)*name);
    }
    *name = sp_map_pointer(&self->name_by_id[kind], *id);
    if (!*name)
        return sp_error_bad_data("the name (%" PRIu64 ") has not been given", *id - 1);
    return NULL;
}

static struct sp_error *take_path(struct callgrind_reader *self, enum name_kind kind, char *text,
                                  const char **path)
{
    uint64_t id;
    return take_name(self, kind, text, path, &id);
}

static const char *unless_unknown(const char *path)
{
    if (!path || !*path || strcmp(path, UNKNOWN) == 0)
        return NULL;
    return path;
}

/* Contexts. Callgrind writes one as "function'LEVEL'caller'its caller", where the level of
 * recursion is left out if it is 1. */

/* A quote that begins one of Rust's lifetimes, or ends the text, belongs to the name. */
static const char *end_of_name(const char *name)
{
    const char *end = strchrnul(name, '\'');
    while (*end && (end == name || !end[1] || strchr("&< ", end[-1])))
        end = strchrnul(end + 1, '\'');
    return end;
}

static struct sp_error *name_function(struct callgrind_reader *self, const char *text,
                                      size_t length, struct sp_graph_function *function)
{
    SP_TRY(keep(&self->names, text, length, &function->name));
    if (strcmp(function->name, UNKNOWN) == 0 || sp_starts_with(function->name, "0x"))
        function->flags = SP_NAMED_FRAME_UNNAMED;
    else if (self->header.is_by_callgrind)
        function->flags = SP_NAMED_FRAME_SYMBOL;
    return NULL;
}

static struct sp_error *describe_context(struct callgrind_reader *self, const char *text,
                                         struct sp_graph_context *context)
{
    const char *end = text + strlen(text);
    if (self->header.is_by_callgrind)
        end = end_of_name(text);
    SP_TRY(name_function(self, text, (size_t)(end - text), &context->function));
    while (*end) {
        const char *name = end + 1;
        end = end_of_name(name);
        bool is_level = name + strspn(name, "0123456789") == end;
        if (is_level)
            continue;
        if (!context->named_callers)
            SP_TRY(keep(&self->names, name, (size_t)(end - name), &context->caller_name));
        context->named_callers++;
    }
    return NULL;
}

static struct sp_error *take_context(struct callgrind_reader *self, char *text, const char *object,
                                     const char *file, uint32_t *number)
{
    struct context_key key = {.object = unless_unknown(object), .file = unless_unknown(file)};
    SP_TRY(take_name(self, FUNCTION, text, &key.name, &key.id));
    /* Callgrind numbers contexts, of which two can read the same. Others number texts. */
    if (self->header.is_by_callgrind && key.id)
        key = (struct context_key){.name = key.name, .id = key.id};
    else
        key.id = 0;
    SP_TRY(sp_intern(&self->context_keys, &key, sizeof key, number));
    if (*number < self->graph.contexts.count)
        return NULL;
    if (*number >= MOST_CONTEXTS)
        return sp_error_bad_data("a part has more functions than the limit of %d", MOST_CONTEXTS);
    struct sp_graph_context context = {0};
    SP_TRY(describe_context(self, key.name, &context));
    return sp_vector_push(&self->graph.contexts, context);
}

/* The body. */

static struct sp_error *take_function(struct callgrind_reader *self, char *text)
{
    struct part_body *body = &self->body;
    SP_TRY(take_context(self, text, body->object, body->function_file, &body->context));
    struct sp_graph_function *function = &self->graph.contexts.items[body->context].function;
    function->module = unless_unknown(body->object);
    function->file = unless_unknown(body->function_file);
    body->has_context = true;
    body->file = body->function_file;
    return NULL;
}

static struct sp_error *take_callee(struct callgrind_reader *self, char *text)
{
    struct part_body *body = &self->body;
    body->has_callee = true;
    return take_context(self, text, body->callee_object ?: body->object,
                        body->callee_file ?: body->file, &body->callee);
}

static struct sp_error *take_specification(struct callgrind_reader *self, const char *key,
                                           char *value)
{
    struct part_body *body = &self->body;
    const char *unused;
    body->has_begun = true;
    if (strcmp(key, "fn") == 0)
        return take_function(self, value);
    if (strcmp(key, "cfn") == 0)
        return take_callee(self, value);
    if (strcmp(key, "calls") == 0) {
        body->awaits_call_cost = true;
        return body->has_callee ? NULL : sp_error_bad_data("calls= has no cfn= before it");
    }
    if (strcmp(key, "fi") == 0 || strcmp(key, "fe") == 0)
        return take_path(self, FILE_NAME, value, &body->file);
    if (strcmp(key, "fl") == 0) {
        SP_TRY(take_path(self, FILE_NAME, value, &body->function_file));
        body->file = body->function_file;
        return NULL;
    }
    if (strcmp(key, "cfi") == 0 || strcmp(key, "cfl") == 0)
        return take_path(self, FILE_NAME, value, &body->callee_file);
    if (strcmp(key, "ob") == 0)
        return take_path(self, OBJECT, value, &body->object);
    if (strcmp(key, "cob") == 0)
        return take_path(self, OBJECT, value, &body->callee_object);
    /* Jumps have no cost, but may be the first to give a name. */
    if (strcmp(key, "jfi") == 0)
        return take_path(self, FILE_NAME, value, &unused);
    if (strcmp(key, "jfn") == 0 || strcmp(key, "frfn") == 0)
        return take_path(self, FUNCTION, value, &unused);
    if (strcmp(key, "jump") == 0 || strcmp(key, "jcnd") == 0 || strcmp(key, "rec") == 0)
        return NULL;
    return sp_error_bad_data("'%.40s=' is not part of Callgrind's format", key);
}

/* A number, one with a sign that is added to the last, or '*' for the same. */
static struct sp_error *take_position(char **text, uint64_t *position)
{
    char sign = **text;
    if (sign == '*') {
        *text = skip_blanks(*text + 1);
        return NULL;
    }
    if (sign != '+' && sign != '-')
        return take_number(text, position);
    (*text)++;
    uint64_t step;
    SP_TRY(take_number(text, &step));
    *position += sign == '+' ? step : -step;
    return NULL;
}

static struct sp_error *take_place(struct callgrind_reader *self, char **text,
                                   struct sp_graph_line *place)
{
    const struct file_header *header = &self->header;
    uint64_t *positions = self->body.positions;
    for (size_t i = 0; i < header->position_count; i++)
        SP_TRY(take_position(text, &positions[i]));
    *place = (struct sp_graph_line){.file = unless_unknown(self->body.file)};
    if (header->line_position < header->position_count &&
        positions[header->line_position] <= UINT32_MAX)
        place->line = (uint32_t)positions[header->line_position];
    return NULL;
}

static struct sp_error *take_call_cost(struct callgrind_reader *self, struct sp_graph_line site,
                                       char *text)
{
    struct part_body *body = &self->body;
    struct sp_graph_call call = {body->context, body->callee, site, 0};
    if (*text)
        SP_TRY(take_number(&text, &call.weight));
    body->awaits_call_cost = false;
    body->callee_object = NULL;
    body->callee_file = NULL;
    return sp_vector_push(&self->graph.calls, call);
}

static struct sp_error *take_costs(struct callgrind_reader *self, char *text)
{
    struct part_body *body = &self->body;
    if (!self->header.event_count || !body->has_context)
        return sp_error_bad_data("a cost has no events: or no fn= before it");
    struct sp_graph_cost cost = {.context = body->context};
    SP_TRY(take_place(self, &text, &cost.place));
    if (body->awaits_call_cost)
        return take_call_cost(self, cost.place, text);
    for (size_t column = 0; *text; column++) {
        if (column == self->header.event_count)
            return sp_error_bad_data("it has more costs than there are events");
        SP_TRY(take_number(&text, &cost.weight));
        if (__builtin_add_overflow(body->sums[column], cost.weight, &body->sums[column]))
            return sp_error_bad_data("the costs add up to more than 63 bits hold");
        cost.event = self->header.events[column];
        if (cost.weight)
            SP_TRY(sp_vector_push(&self->graph.costs, cost));
    }
    return NULL;
}

/* The end of a part. */

/* A pid with another command than before has called exec. */
static struct sp_error *state_process(struct callgrind_reader *self)
{
    const char *command = self->header.command;
    uint32_t pid = self->header.pid;
    if (!command || sp_map_pointer(&self->command_by_pid, pid) == command)
        return NULL;
    SP_TRY(sp_map_set_pointer(&self->command_by_pid, pid, (void *)command));
    SP_AUTO_FREE char *program = strndup(command, strcspn(command, BLANKS));
    SP_TRY_ALLOC(program);
    struct sp_record record = {
        .type = SP_RECORD_EXEC, .pid = pid, .tid = pid, .task.name = sp_base_name(program)};
    SP_TRY(pass_on(self, record));
    record.type = SP_RECORD_COMMAND;
    record.task.name = command;
    return pass_on(self, record);
}

/* "libc.so.6+0x1ab70", as unnamed code reads in any profile. Callgrind gives the offset, or without
 * an object the address. */
static struct sp_error *rename_unnamed(struct callgrind_reader *self,
                                       struct sp_graph_function *function)
{
    SP_AUTO_BUFFER struct sp_buffer name = {0};
    if (function->module && sp_starts_with(function->name, "0x"))
        sp_buffer_printf(&name, "%s+0x%llx", sp_base_name(function->module),
                         strtoull(function->name, NULL, 16));
    else
        sp_buffer_text(&name, "[unknown]");
    SP_TRY(sp_buffer_check(&name));
    return keep(&self->names, (const char *)name.data, name.size, &function->shown_name);
}

static struct sp_error *end_part(struct callgrind_reader *self, bool is_damaged)
{
    const struct file_header *header = &self->header;
    struct sp_call_graph *graph = &self->graph;
    SP_TRY(state_process(self));
    SP_FOR_EACH (context, &graph->contexts)
        if (context->function.flags & SP_NAMED_FRAME_UNNAMED)
            SP_TRY(rename_unnamed(self, &context->function));
    graph->first_event = header->events[0];
    graph->is_flat = !header->is_by_callgrind && !graph->calls.count;
    /* Valgrind numbers a process's threads from 1. */
    uint32_t tid = header->thread > 1 ? header->thread : header->pid;
    sp_call_graph_link(graph);
    SP_TRY(sp_counted_regions_place(&self->regions, header->pid, &self->ending, graph,
                                    self->base.sink));
    SP_TRY(sp_call_graph_write(graph, header->pid, tid, &self->numbering, self->base.sink));
    SP_TRY(sp_counted_regions_follow(&self->regions, header->pid, &self->ending, self->base.sink));
    self->ending = (struct sp_part_ending){0};
    sp_call_graph_free(graph);
    sp_interner_free(&self->context_keys);
    self->body = (struct part_body){0};
    if (!is_damaged)
        return NULL;
    return pass_on(self, (struct sp_record){.type = SP_RECORD_GAP, .gap.reason = SP_GAP_DAMAGED});
}

/* Callgrind ends each part with its totals, so one without them is cut short. */
static struct sp_error *end_part_without_totals(struct callgrind_reader *self)
{
    if (!self->body.has_begun)
        return NULL;
    return end_part(self, self->header.is_by_callgrind);
}

static struct sp_error *take_totals(struct callgrind_reader *self, char *text)
{
    bool is_damaged = false;
    for (size_t column = 0; column < self->header.event_count; column++) {
        uint64_t total = 0;
        if (*text)
            SP_TRY(take_number(&text, &total));
        if (total != (uint64_t)self->body.sums[column])
            is_damaged = true;
    }
    return end_part(self, is_damaged && self->body.has_begun);
}

/* The header. */

static void forget_names(struct callgrind_reader *self)
{
    sp_interner_free(&self->names);
    for (size_t kind = 0; kind < NAME_KINDS; kind++)
        sp_map_free(&self->name_by_id[kind]);
}

static struct sp_error *begin_file(struct callgrind_reader *self)
{
    SP_TRY(end_part_without_totals(self));
    forget_names(self);
    self->header = (struct file_header){.position_count = 1};
    return NULL;
}

static struct sp_error *add_event(struct callgrind_reader *self, const char *name)
{
    struct file_header *header = &self->header;
    if (strcmp(name, "Ir") == 0) {
        name = "instructions";
        self->base.backend = SP_CALLGRIND_BACKEND;
    }
    uint32_t id;
    SP_TRY(sp_intern_string(&self->events, name, &id));
    if (id >= SP_MAX_EVENTS || header->event_count == SP_MAX_EVENTS)
        return sp_error_bad_data("there are more events than the limit of %d", SP_MAX_EVENTS);
    for (size_t column = 0; column < header->event_count; column++)
        if (header->events[column] == id)
            return sp_error_bad_data("the event %.40s is given twice", name);
    header->events[header->event_count++] = id;
    return pass_on(self,
                   (struct sp_record){.type = SP_RECORD_EVENT, .event = {id, name, "count", 0}});
}

static struct sp_error *take_events(struct callgrind_reader *self, char *words)
{
    self->header.event_count = 0;
    char *rest;
    for (char *name = strtok_r(words, BLANKS, &rest); name; name = strtok_r(NULL, BLANKS, &rest))
        SP_TRY(add_event(self, name));
    return NULL;
}

static struct sp_error *take_positions(struct file_header *header, char *words)
{
    header->position_count = 0;
    header->line_position = MOST_POSITIONS;
    char *rest;
    for (char *name = strtok_r(words, BLANKS, &rest); name; name = strtok_r(NULL, BLANKS, &rest)) {
        if (header->position_count == MOST_POSITIONS)
            return sp_error_bad_data("there are more positions than instr, bb and line");
        if (strcmp(name, "line") == 0)
            header->line_position = header->position_count;
        header->position_count++;
    }
    return NULL;
}

static struct sp_error *take_id(char *text, uint32_t *id)
{
    uint64_t number;
    SP_TRY(take_number(&text, &number));
    *id = (uint32_t)number;
    return NULL;
}

static struct sp_error *take_header(struct callgrind_reader *self, const char *key, char *value)
{
    struct file_header *header = &self->header;
    if (strcmp(key, "totals") == 0)
        return take_totals(self, value);
    /* It may count what no line has, and may come before the body, inside it or after it. */
    if (strcmp(key, "summary") == 0)
        return NULL;
    if (strcmp(key, "version") == 0) {
        if (strcmp(value, "1") != 0 && !sp_starts_with(value, "0"))
            return sp_error_bad_data("version %.20s of the format is newer than this program",
                                     value);
        return begin_file(self);
    }
    SP_TRY(end_part_without_totals(self));
    if (strcmp(key, "events") == 0)
        return take_events(self, value);
    if (strcmp(key, "positions") == 0)
        return take_positions(header, value);
    if (strcmp(key, "pid") == 0)
        return take_id(value, &header->pid);
    if (strcmp(key, "thread") == 0)
        return take_id(value, &header->thread);
    if (strcmp(key, "desc") == 0)
        return sp_part_ending_read(value, &self->ending);
    /* After an exec, the parts are numbered anew. */
    if (strcmp(key, "part") == 0 && strcmp(value, "1") == 0)
        return sp_counted_regions_end_program(&self->regions, header->pid, self->base.sink);
    if (strcmp(key, "creator") == 0)
        header->is_by_callgrind = sp_starts_with(value, "callgrind-");
    if (strcmp(key, "cmd") == 0) {
        SP_TRY(keep(&self->commands, value, strlen(value), &header->command));
        self->base.command = sp_interned_string(&self->commands, 0);
    }
    return NULL;
}

static struct sp_error *take_line(struct sp_text_reader *reader, char *line)
{
    struct callgrind_reader *self = callgrind_reader_of(reader);
    if (!self->header.position_count)
        self->header.position_count = 1;
    line = skip_blanks(line);
    if (line[0] == '#')
        return NULL;
    if (isdigit((unsigned char)line[0]) || strchr("+-*", line[0]))
        return take_costs(self, line);
    if (self->body.awaits_call_cost)
        return sp_error_bad_data("calls= is not followed by its cost");

    size_t key_length = strspn(line, "abcdefghijklmnopqrstuvwxyz");
    char separator = line[key_length];
    if (!key_length || (separator != '=' && separator != ':'))
        return sp_error_bad_data("'%.40s' is not part of Callgrind's format", line);
    line[key_length] = 0;
    char *value = skip_blanks(line + key_length + 1);
    if (separator == '=')
        return take_specification(self, line, value);
    return take_header(self, line, value);
}

static struct sp_error *finish(struct sp_text_reader *reader)
{
    struct callgrind_reader *self = callgrind_reader_of(reader);
    if (!self->events.keys.count)
        return sp_error_bad_data("it has no line 'events:', so it is cut short");
    return end_part_without_totals(self);
}

static void free_reader(struct sp_text_reader *reader)
{
    struct callgrind_reader *self = callgrind_reader_of(reader);
    forget_names(self);
    sp_frame_numbering_free(&self->numbering);
    sp_interner_free(&self->events);
    sp_interner_free(&self->commands);
    sp_map_free(&self->command_by_pid);
    sp_interner_free(&self->context_keys);
    sp_call_graph_free(&self->graph);
    sp_counted_regions_free(&self->regions);
}

const struct sp_text_format sp_callgrind_format = {.name = "callgrind-format",
                                                   .recognizes = recognizes,
                                                   .reader_size = sizeof(struct callgrind_reader),
                                                   .take_line = take_line,
                                                   .finish = finish,
                                                   .free = free_reader};
