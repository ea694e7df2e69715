/* Folded stacks: on each line the frames from the root, joined by semicolons, and then a weight.
 * docs/folded.md says what is read of them. */
#include <ctype.h>
#include <errno.h>

#include "formats/base/text.h"
#include "formats/text_profile/named_frames.h"
#include "formats/text_profile/reader.h"

#define BLANKS " \t"
#define DIGITS "0123456789"
#define EVENT_COMMENT "# event:"

struct folded_reader {
    struct sp_text_reader base;
    struct sp_frame_numbering numbering;
    struct sp_buffer stack;
    struct sp_interner events; /* each is a name, a NUL and a unit */
    uint32_t event;
    uint64_t stack_count, stacks_ending_in_a_number;
};

static struct folded_reader *folded_reader_of(struct sp_text_reader *reader)
{
    return SP_CONTAINER_OF(reader, struct folded_reader, base);
}

static size_t without_last_blanks(const char *text, size_t length)
{
    while (length && isblank((unsigned char)text[length - 1]))
        length--;
    return length;
}

static size_t start_of_last_word(const char *text, size_t length)
{
    while (length && !isblank((unsigned char)text[length - 1]))
        length--;
    return length;
}

static bool ends_in_a_number(const char *text, size_t length)
{
    length = without_last_blanks(text, length);
    size_t start = start_of_last_word(text, length);
    return start > 0 && start < length && start + strspn(text + start, DIGITS ".") >= length;
}

/* A function's name may start with '#' too. */
static bool is_comment(const char *line, size_t length)
{
    return line[0] == '#' &&
           (length == 1 || isblank((unsigned char)line[1]) || !ends_in_a_number(line, length));
}

/* A stack among other text counts too, so that the error can name the line that is none. */
static bool recognizes(const char *head, bool is_all)
{
    bool has_stacks = false, has_other_text = false;
    while (*head) {
        size_t length = strcspn(head, "\r\n");
        bool has_callers = memchr(head, ';', length) != NULL;
        bool is_cut = !head[length] && !is_all;
        if (is_cut)
            return !has_other_text && (has_stacks || has_callers);
        if (without_last_blanks(head, length) && !is_comment(head, length)) {
            if (!ends_in_a_number(head, length))
                has_other_text = true;
            else if (has_callers)
                return true;
            else
                has_stacks = true;
        }
        head += length + strspn(head + length, "\r\n");
    }
    return has_stacks && !has_other_text;
}

static struct sp_error *choose_event(struct folded_reader *self, const char *name, const char *unit)
{
    SP_AUTO_BUFFER struct sp_buffer key = {0};
    sp_buffer_printf(&key, "%s%c%s", name, 0, unit);
    SP_TRY(sp_buffer_check(&key));
    SP_TRY(sp_intern(&self->events, key.data, key.size, &self->event));
    if (self->event >= SP_MAX_EVENTS)
        return sp_error_bad_data("there are more events than the limit of %d", SP_MAX_EVENTS);
    const struct sp_record record = {.type = SP_RECORD_EVENT,
                                     .event = {self->event, name, unit, 0}};
    return self->base.sink->take(self->base.sink, &record);
}

static struct sp_error *take_event_comment(struct folded_reader *self, char *words)
{
    static const char *const units[] = {"nanoseconds", "bytes", "count"};
    char *rest;
    const char *name = strtok_r(words, BLANKS, &rest);
    const char *unit = strtok_r(NULL, BLANKS, &rest);
    for (size_t i = 0; unit && i < SP_COUNT_OF(units); i++)
        if (strcmp(unit, units[i]) == 0 && strlen(name) <= SP_MAX_STRING_LENGTH)
            return choose_event(self, name, unit);
    return sp_error_bad_data("'" EVENT_COMMENT "' takes a name, and then nanoseconds, bytes or "
                             "count");
}

static struct sp_error *parse_weight(const char *word, uint64_t *weight)
{
    size_t digits = strspn(word, DIGITS);
    const char *fraction = word + digits;
    /* Three zeros may be a thousand, written as much of Europe does. */
    bool is_whole = !*fraction || strcmp(fraction, ".0") == 0 || strcmp(fraction, ".00") == 0;
    if (!digits || !is_whole)
        return sp_error_bad_data("its weight is '%.40s', and must be a whole number without a sign "
                                 "or separators; write the weights in a smaller unit if need be",
                                 word);
    errno = 0;
    *weight = strtoull(word, NULL, 10);
    if (errno || *weight > INT64_MAX)
        return sp_error_bad_data("its weight is more than 63 bits hold");
    return NULL;
}

/* "_[k]" and the like are what flame graph tools choose a frame's colour by. */
static void take_annotation(char *name, struct sp_named_frame_record *frame)
{
    static const struct {
        char suffix[5];
        uint32_t flags;
    } annotations[] = {{"_[k]", SP_NAMED_FRAME_KERNEL},
                       {"_[j]", SP_NAMED_FRAME_JIT},
                       {"_[1]", SP_NAMED_FRAME_JIT},
                       {"_[0]", 0},
                       {"_[i]", 0}};
    if (!sp_ends_with(name, "]"))
        return;
    for (size_t i = 0; i < SP_COUNT_OF(annotations); i++) {
        if (!sp_ends_with(name, annotations[i].suffix))
            continue;
        frame->flags = annotations[i].flags;
        name[strlen(name) - strlen(annotations[i].suffix)] = 0;
        return;
    }
}

/* "NAME (FILE:LINE)", as py-spy writes. */
static void take_source_line(char *name, struct sp_named_frame_record *frame)
{
    if (!sp_ends_with(name, ")"))
        return;
    char *opening = strstr(name, " (");
    char *colon = strrchr(name, ':');
    if (!opening || !colon || colon <= opening + 2)
        return;
    size_t digits = strspn(colon + 1, DIGITS);
    if (!digits || digits > 9 || strcmp(colon + 1 + digits, ")") != 0)
        return;
    frame->line = (uint32_t)strtoul(colon + 1, NULL, 10);
    frame->file = opening + 2;
    frame->function_file = frame->file;
    *opening = 0;
    *colon = 0;
}

static struct sp_error *add_frame(struct folded_reader *self, char *name)
{
    name += strspn(name, BLANKS);
    name[without_last_blanks(name, strlen(name))] = 0;
    if (!*name)
        return NULL;
    struct sp_named_frame_record frame = {.function = name};
    take_annotation(name, &frame);
    take_source_line(name, &frame);
    if (strcmp(name, "[unknown]") == 0)
        frame.flags |= SP_NAMED_FRAME_UNNAMED;
    uint32_t number;
    SP_TRY(sp_number_frame(&self->numbering, frame, self->base.sink, &number));
    sp_buffer_varint(&self->stack, number);
    return NULL;
}

static struct sp_error *add_frames(struct folded_reader *self, char *frames)
{
    self->stack.size = 0;
    size_t length = strlen(frames);
    for (size_t depth = 0; depth < SP_MAX_NAMED_DEPTH; depth++) {
        char *separator = memrchr(frames, ';', length);
        if (!separator)
            return add_frame(self, frames);
        *separator = 0;
        length = (size_t)(separator - frames);
        SP_TRY(add_frame(self, separator + 1));
    }
    return sp_error_bad_data("its stack has more frames than the limit of %d", SP_MAX_NAMED_DEPTH);
}

static struct sp_error *take_line(struct sp_text_reader *reader, char *line)
{
    struct folded_reader *self = folded_reader_of(reader);
    size_t length = strlen(line);
    if (sp_starts_with(line, EVENT_COMMENT))
        return take_event_comment(self, line + strlen(EVENT_COMMENT));
    if (is_comment(line, length))
        return NULL;

    size_t weight_start = start_of_last_word(line, length);
    if (!weight_start || !strpbrk(line + weight_start, DIGITS))
        return sp_error_bad_data("it is not a folded stack, such as 'main;parse 12'; remove it, or "
                                 "start it with '# '");
    struct sp_record record = {.type = SP_RECORD_NAMED_SAMPLE};
    SP_TRY(parse_weight(line + weight_start, &record.named_sample.weight));
    self->stack_count++;
    if (ends_in_a_number(line, weight_start))
        self->stacks_ending_in_a_number++;
    if (!self->events.keys.count)
        SP_TRY(choose_event(self, "samples", "count"));
    if (!record.named_sample.weight)
        return NULL;

    line[weight_start] = 0;
    SP_TRY(add_frames(self, line));
    SP_TRY(sp_buffer_check(&self->stack));
    record.named_sample.event = self->event;
    record.named_sample.frames = (struct sp_bytes){self->stack.data, self->stack.size};
    return reader->sink->take(reader->sink, &record);
}

static struct sp_error *finish(struct sp_text_reader *reader)
{
    const struct folded_reader *self = folded_reader_of(reader);
    if (!self->stack_count || self->stacks_ending_in_a_number < self->stack_count)
        return NULL;
    return sp_error_bad_data("every line has two weights, as difffolded.pl writes; give each "
                             "profile by itself, or both to 'sp-analyze diff'");
}

static void free_reader(struct sp_text_reader *reader)
{
    struct folded_reader *self = folded_reader_of(reader);
    sp_frame_numbering_free(&self->numbering);
    sp_buffer_free(&self->stack);
    sp_interner_free(&self->events);
}

const struct sp_text_format sp_folded_format = {.name = "folded",
                                                .recognizes = recognizes,
                                                .reader_size = sizeof(struct folded_reader),
                                                .take_line = take_line,
                                                .finish = finish,
                                                .free = free_reader};
