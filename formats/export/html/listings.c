#include "formats/export/html/listings.h"

#include <inttypes.h>
#include <stdio.h>

#include "formats/base/text.h"
#include "formats/export/shorten.h"
#include "formats/profile/totals.h"

enum {
    /* A listing of more rows has only those near a sampled one. */
    LONGEST_WHOLE_LISTING = 300,
    ROWS_AROUND_SAMPLE = 12,
    LINES_AROUND_FUNCTION = 3,
    LONGEST_TEXT = 300,
};

/* A frame that the selected samples have. */
struct ranked_frame {
    const struct sp_profile_frame *frame;
    double share; /* of its function: the highest among the events */
};

/* The frames of one function, by file and line. */
struct sampled_function {
    const struct sp_profile *profile;
    const struct sp_profile_function *function;
    const struct ranked_frame *first, *end;
};

struct frame_ranking {
    const struct sp_profile *profile;
    SP_VECTOR(bool) stacks_seen, frames_seen;
    SP_VECTOR(double) shares; /* by function */
    SP_VECTOR(struct ranked_frame) frames;
};

static void free_frame_ranking(struct frame_ranking *ranking)
{
    sp_vector_free(&ranking->stacks_seen);
    sp_vector_free(&ranking->frames_seen);
    sp_vector_free(&ranking->shares);
    sp_vector_free(&ranking->frames);
}

static struct sp_error *add_shares(struct frame_ranking *ranking,
                                   const struct sp_profile_event *event)
{
    SP_AUTO_TOTALS struct sp_totals totals = {0};
    SP_TRY(ranking->profile->totals(ranking->profile, event->id, SP_TOTALS_FUNCTIONS, &totals));
    SP_FOR_EACH (row, &totals.rows) {
        double *share = &ranking->shares.items[row->function_id];
        *share = SP_MAX(*share, (double)row->total / (double)event->shown.weight);
    }
    return NULL;
}

static struct sp_error *note_frames(void *context, const struct sp_profile_sample *sample)
{
    struct frame_ranking *ranking = context;
    const struct sp_profile *profile = ranking->profile;
    if (ranking->stacks_seen.items[sample->stack_id])
        return NULL;
    ranking->stacks_seen.items[sample->stack_id] = true;
    for (uint32_t depth = 0; depth < profile->stacks.items[sample->stack_id].depth; depth++) {
        const struct sp_profile_frame *frame =
            sp_profile_frame_at(profile, sample->stack_id, depth);
        if (ranking->frames_seen.items[frame->id] || !frame->function_id)
            continue;
        ranking->frames_seen.items[frame->id] = true;
        struct ranked_frame sampled = {frame, ranking->shares.items[frame->function_id]};
        SP_TRY(sp_vector_push(&ranking->frames, sampled));
    }
    return NULL;
}

static int compare_ranked_frames(const void *first, const void *second)
{
    const struct ranked_frame *a = first, *b = second;
    if (a->share != b->share)
        return SP_COMPARE(b->share, a->share);
    if (a->frame->function_id != b->frame->function_id)
        return SP_COMPARE(a->frame->function_id, b->frame->function_id);
    if (a->frame->file_id != b->frame->file_id)
        return SP_COMPARE(a->frame->file_id, b->frame->file_id);
    return SP_COMPARE(a->frame->line, b->frame->line);
}

static struct sp_error *rank_frames(struct frame_ranking *ranking)
{
    const struct sp_profile *profile = ranking->profile;
    SP_TRY(sp_vector_resize(&ranking->stacks_seen, profile->stacks.count));
    SP_TRY(sp_vector_resize(&ranking->frames_seen, profile->frames.count));
    SP_TRY(sp_vector_resize(&ranking->shares, profile->functions.count));
    SP_FOR_EACH (event, &profile->events) {
        if (event->selected && event->shown.weight > 0)
            SP_TRY(add_shares(ranking, event));
    }
    SP_TRY(profile->for_each_sample(profile, SP_ORDER_STORED, note_frames, ranking));
    sp_vector_sort(&ranking->frames, compare_ranked_frames);
    return NULL;
}

/* Tabs stay, for the browser to expand. Generated code can have lines of any length. */
static json_t *code_text(const char *text)
{
    SP_AUTO_BUFFER struct sp_buffer shown = {0};
    size_t size = strnlen(text, LONGEST_TEXT);
    while (size > 0 && (text[size] & 0xc0) == 0x80)
        size--;
    SP_AUTO_FREE char *kept = strndup(text, size);
    if (!kept)
        return NULL;
    for (char *rest = kept; rest;) {
        sp_append_printable(&shown, strsep(&rest, "\t"));
        if (rest)
            sp_buffer_byte(&shown, '\t');
    }
    if (text[size])
        sp_buffer_text(&shown, "…");
    return json_string(sp_buffer_string(&shown));
}

/* Without the template arguments inside more than `depth` brackets. */
static json_t *short_text(const char *name, unsigned depth)
{
    SP_AUTO_BUFFER struct sp_buffer shorter = {0};
    sp_drop_templates(&shorter, name, depth, "…");
    const char *text = sp_buffer_string(&shorter);
    return text ? code_text(text) : NULL;
}

static struct sp_error *add_lines(json_t *lines, const struct sp_html_source_file *file,
                                  int64_t first, int64_t last)
{
    for (int64_t line = SP_MAX(first, 1); line <= SP_MIN(last, (int64_t)file->line_count); line++) {
        char key[24];
        snprintf(key, sizeof key, "%" PRId64, line);
        if (!json_object_get(lines, key) &&
            json_object_set_new(lines, key, code_text(file->lines[line - 1])) != 0)
            return sp_error_no_memory();
    }
    return NULL;
}

/* `in_file` has the function's frames in one file, which all have a line. */
static struct sp_error *add_source_file(const struct sampled_function *in_file,
                                        const struct sp_html_code *code, json_t **files)
{
    const struct sp_profile_function *function = in_file->function;
    uint32_t file_id = in_file->first->frame->file_id;
    const char *path = in_file->profile->files.items[file_id];
    int64_t first = in_file->first->frame->line, last = in_file->end[-1].frame->line;
    struct sp_html_source_file file = {0};
    SP_TRY(code->read(code->context, path, function->id, (uint32_t)last, &file));

    if (function->file_id == file_id && function->line && function->line <= first)
        first = function->line;
    else
        first -= LINES_AROUND_FUNCTION;
    last += LINES_AROUND_FUNCTION;
    json_auto_t *lines = json_object();
    SP_TRY_ALLOC(lines);
    SP_TRY(add_lines(lines, &file, first, last - first < LONGEST_WHOLE_LISTING ? last : first));
    for (const struct ranked_frame *sampled = in_file->first; sampled < in_file->end; sampled++) {
        int64_t line = sampled->frame->line;
        SP_TRY(add_lines(lines, &file, SP_MAX(line - ROWS_AROUND_SAMPLE, first),
                         SP_MIN(line + ROWS_AROUND_SAMPLE, last)));
    }
    sp_json_push(files, json_pack("{so so sO}", "path", sp_html_text(path), "note",
                                  sp_html_text(file.note), "lines", lines));
    SP_TRY_ALLOC(*files);
    return NULL;
}

static struct sp_error *list_source_files(const struct sampled_function *sampled,
                                          const struct sp_html_code *code, json_t **files)
{
    *files = json_array();
    struct sampled_function in_file = *sampled;
    for (; in_file.first < sampled->end; in_file.first = in_file.end) {
        const struct sp_profile_frame *frame = in_file.first->frame;
        in_file.end = in_file.first + 1;
        if (!frame->line || !sampled->profile->files.items[frame->file_id])
            continue;
        while (in_file.end < sampled->end && in_file.end->frame->file_id == frame->file_id)
            in_file.end++;
        SP_TRY(add_source_file(&in_file, code, files));
    }
    return NULL;
}

static int compare_frame_to_instruction(const void *key, const void *item)
{
    const struct sp_profile_frame *frame = key;
    const struct sp_listed_instruction *instruction = item;
    if (frame->address < instruction->address)
        return -1;
    return frame->address - instruction->address >= instruction->size;
}

/* Returns the index of the frame's instruction, or -1 if the listing has no code there. */
static int64_t find_instruction(const struct sp_listing *listing,
                                const struct sp_profile_frame *frame)
{
    if (!frame->has_address || !listing->instructions.count)
        return -1;
    const struct sp_listed_instruction *found =
        bsearch(frame, listing->instructions.items, listing->instructions.count, sizeof *found,
                compare_frame_to_instruction);
    /* The addresses of the kernel and of generated code would tell where those were loaded. */
    if (!found || !found->text)
        return -1;
    return found - listing->instructions.items;
}

/* Gives each instruction that is shown its row, counted from 1. */
static void number_rows(const struct sampled_function *sampled, const struct sp_listing *listing,
                        uint32_t *rows)
{
    int64_t count = (int64_t)listing->instructions.count;
    int64_t reach = count <= LONGEST_WHOLE_LISTING ? count : ROWS_AROUND_SAMPLE;
    for (const struct ranked_frame *frame = sampled->first; frame < sampled->end; frame++) {
        int64_t index = find_instruction(listing, frame->frame);
        if (index < 0)
            continue;
        for (int64_t i = SP_MAX(index - reach, 0); i < SP_MIN(index + reach + 1, count); i++)
            rows[i] = listing->instructions.items[i].text != NULL;
    }
    uint32_t shown = 0;
    for (int64_t i = 0; i < count; i++) {
        if (rows[i])
            rows[i] = ++shown;
    }
}

static const char *host_of(const struct sp_listed_instruction *instruction)
{
    return instruction->places[instruction->place_count - 1].function;
}

/* An `Instruction` of page/listing.js. `previous` is the one shown before it, or NULL. */
static json_t *describe_instruction(const struct sp_listed_instruction *instruction,
                                    const struct sp_listed_instruction *previous, const char *name)
{
    uint32_t own = 0;
    while (own + 1 < instruction->place_count &&
           strcmp(instruction->places[own].function, name) != 0)
        own++;
    const struct sp_listed_place *place = &instruction->places[own];
    const char *inlined = own > 0 ? instruction->places[own - 1].function : "";
    const char *host = host_of(instruction);
    if (strcmp(host, previous ? host_of(previous) : name) == 0)
        host = "";
    bool follows_gap = instruction->follows_gap || (previous && previous + 1 != instruction);
    char address[24];
    snprintf(address, sizeof address, "%" PRIx64, instruction->address);
    return json_pack("[sobboIoo]", address, short_text(instruction->text, 1), follows_gap,
                     instruction->is_jump_target, sp_html_text(sp_base_name(place->file ?: "")),
                     (json_int_t)place->line, short_text(inlined, 0), short_text(host, 0));
}

static struct sp_error *list_instructions(const struct sampled_function *sampled,
                                          const struct sp_listing *listing,
                                          struct sp_html_tables *tables, json_t **instructions)
{
    SP_AUTO_FREE uint32_t *rows = calloc(listing->instructions.count + 1, sizeof *rows);
    SP_TRY_ALLOC(rows);
    number_rows(sampled, listing, rows);
    *instructions = json_array();
    const struct sp_listed_instruction *previous = NULL;
    SP_FOR_EACH (instruction, &listing->instructions) {
        if (!rows[instruction - listing->instructions.items])
            continue;
        sp_json_push(instructions,
                     describe_instruction(instruction, previous, sampled->function->name));
        previous = instruction;
    }
    for (const struct ranked_frame *frame = sampled->first; frame < sampled->end; frame++) {
        int64_t index = find_instruction(listing, frame->frame);
        if (index >= 0)
            sp_html_set_instruction(tables, frame->frame->id, rows[index]);
    }
    return NULL;
}

/* Sets `*described` to a `Listing` of page/listing.js. */
static struct sp_error *describe_function(const struct sampled_function *sampled,
                                          const struct sp_html_code *code,
                                          struct sp_html_tables *tables, json_t **described)
{
    json_auto_t *files = NULL, *instructions = NULL;
    SP_AUTO_LISTING struct sp_listing listing = {0};
    uint32_t number = 0;
    SP_TRY(sp_html_number_function(tables, sampled->function, &number));
    SP_TRY(list_source_files(sampled, code, &files));
    SP_TRY(code->list(code->context, sampled->function->id, &listing));
    SP_TRY(list_instructions(sampled, &listing, tables, &instructions));
    *described = json_pack("{sI sO so sO}", "id", (json_int_t)number, "files", files, "note",
                           sp_html_text(listing.problem), "instructions", instructions);
    SP_TRY_ALLOC(*described);
    return NULL;
}

/* As it is in the page, where a '<' takes six bytes and a line break follows. */
static struct sp_error *measure_listing(const json_t *described, size_t *size)
{
    SP_AUTO_BUFFER struct sp_buffer json = {0};
    sp_append_json_tree(&json, described);
    *size = json.size + strlen(",\n");
    for (size_t i = 0; i < json.size; i++) {
        if (json.data[i] == '<')
            *size += strlen("\\u003c") - 1;
    }
    return sp_buffer_check(&json);
}

struct sp_error *sp_html_list_code(const struct sp_profile *profile, struct sp_html_code *code,
                                   struct sp_html_tables *tables, json_t **listings)
{
    __attribute__((cleanup(free_frame_ranking))) struct frame_ranking ranking = {.profile =
                                                                                     profile};
    SP_TRY(rank_frames(&ranking));
    *listings = json_array();
    size_t total_size = 0;
    for (size_t first = 0, end = 0; first < ranking.frames.count; first = end) {
        const struct ranked_frame *frames = ranking.frames.items;
        uint32_t function_id = frames[first].frame->function_id;
        while (end < ranking.frames.count && frames[end].frame->function_id == function_id)
            end++;
        json_auto_t *described = NULL;
        size_t size = 0;
        if (total_size <= SP_HTML_MOST_LISTING_BYTES) {
            const struct sampled_function sampled = {
                profile, &profile->functions.items[function_id], &frames[first], &frames[end]};
            SP_TRY(describe_function(&sampled, code, tables, &described));
            SP_TRY(measure_listing(described, &size));
        }
        total_size += size;
        if (total_size <= SP_HTML_MOST_LISTING_BYTES)
            sp_json_push(listings, json_incref(described));
        else
            code->functions_left_out++;
    }
    SP_TRY_ALLOC(*listings);
    return NULL;
}
