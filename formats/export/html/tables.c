#include "formats/export/html/tables.h"

#include "formats/base/interner.h"
#include "formats/base/map.h"
#include "formats/base/text.h"
#include "formats/export/flame.h"
#include "formats/export/html/numbers.h"
#include "formats/export/shorten.h"
#include "formats/profile/paths.h"

#define UNNUMBERED UINT32_MAX

/* The page has no use for addresses, so without listings the frames of one line become one. */
struct page_frame {
    uint32_t function, style, file, line;
    uint32_t instruction; /* its place in its function's listing, from 1; else 0 */
};

/* How a wait ended. The thread and the stack count from 1, and are 0 if there is none. */
struct page_waker {
    uint32_t reason, thread, stack;
};

struct sp_html_tables {
    json_t *threads, *functions;
    struct sp_interner strings, function_keys;
    struct sp_interner frames; /* each key is a page_frame */
    struct sp_interner wakers; /* each key is a page_waker */
    SP_VECTOR(struct sp_path) stacks;
    struct sp_arena storage;

    /* From the ids of `profile` to numbers. */
    const struct sp_profile *profile;
    const uint32_t *matches;
    struct sp_map thread_numbers, stack_numbers;
    uint32_t *frame_numbers; /* in `storage`, as `stacks` refers to those of each profile */
    uint32_t *instructions;  /* by frame_id, in `storage` */
    size_t first_run;
};

json_t *sp_html_text(const char *text)
{
    SP_AUTO_BUFFER struct sp_buffer printable = {0};
    sp_append_printable(&printable, text ?: "");
    return json_string(sp_buffer_string(&printable));
}

static struct sp_error *number_string(struct sp_html_tables *tables, const char *text,
                                      uint32_t *number)
{
    return sp_intern_string(&tables->strings, text ?: "", number);
}

struct sp_error *sp_html_tables_create(struct sp_html_tables **tables)
{
    SP_AUTO(sp_html_tables_destroy) struct sp_html_tables *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->threads = json_array();
    new->functions = json_array();
    SP_TRY_ALLOC(new->threads &&new->functions);
    /* The page takes string 0 for unknown. */
    uint32_t empty = 0;
    SP_TRY(number_string(new, "", &empty));
    *tables = SP_TAKE(new);
    return NULL;
}

void sp_html_tables_destroy(struct sp_html_tables *tables)
{
    if (!tables)
        return;
    json_decref(tables->threads);
    json_decref(tables->functions);
    sp_interner_free(&tables->strings);
    sp_interner_free(&tables->function_keys);
    sp_interner_free(&tables->frames);
    sp_interner_free(&tables->wakers);
    sp_vector_free(&tables->stacks);
    sp_arena_free(&tables->storage);
    sp_map_free(&tables->thread_numbers);
    sp_map_free(&tables->stack_numbers);
    free(tables);
}

struct sp_error *sp_html_tables_begin(struct sp_html_tables *tables,
                                      const struct sp_profile *profile, const uint32_t *matches,
                                      size_t first_run)
{
    tables->profile = profile;
    tables->matches = matches;
    tables->first_run = first_run;
    sp_map_free(&tables->thread_numbers);
    sp_map_free(&tables->stack_numbers);
    tables->frame_numbers =
        sp_arena_allocate(&tables->storage, profile->frames.count * sizeof(uint32_t));
    SP_TRY_ALLOC(tables->frame_numbers);
    tables->instructions =
        sp_arena_allocate(&tables->storage, profile->frames.count * sizeof(uint32_t));
    SP_TRY_ALLOC(tables->instructions);
    for (size_t id = 0; id < profile->frames.count; id++) {
        tables->frame_numbers[id] = UNNUMBERED;
        tables->instructions[id] = 0;
    }
    return NULL;
}

static bool find_number(const struct sp_map *numbers, uint64_t id, uint32_t *number)
{
    const struct sp_map_entry *entry = sp_map_find(numbers, id);
    if (entry)
        *number = entry->value;
    return entry != NULL;
}

void sp_html_set_instruction(struct sp_html_tables *tables, uint32_t frame_id, uint32_t row)
{
    assert(tables->frame_numbers[frame_id] == UNNUMBERED);
    tables->instructions[frame_id] = row;
}

struct sp_error *sp_html_number_thread(struct sp_html_tables *tables, uint32_t run_id,
                                       uint32_t named_thread_id, uint32_t *number)
{
    if (find_number(&tables->thread_numbers, named_thread_id, number))
        return NULL;
    const struct sp_profile *profile = tables->profile;
    const struct sp_profile_named_thread *named = &profile->named_threads.items[named_thread_id];
    const struct sp_profile_thread *thread = &profile->threads.items[named->thread_id];
    const struct sp_profile_process *process = sp_profile_process_of(profile, named->thread_id);
    size_t run = tables->first_run;
    for (uint32_t id = 1; id < run_id; id++) {
        if (profile->runs.items[id].selected)
            run++;
    }
    *number = json_array_size(tables->threads);
    sp_json_push(&tables->threads,
                 json_pack("{sI sI so so}", "run", (json_int_t)run, "tid", (json_int_t)thread->tid,
                           "process", sp_html_text(process->name ?: "[unknown]"), "name",
                           sp_html_text(named->name ?: "[unknown]")));
    SP_TRY_ALLOC(tables->threads);
    return sp_map_set(&tables->thread_numbers, named_thread_id, *number);
}

/* Adds to a function's row its name without template arguments, if it has any. */
static void add_short_name(json_t **row, const char *name)
{
    SP_AUTO_BUFFER struct sp_buffer shorter = {0};
    sp_drop_templates(&shorter, name, 0, "…");
    const char *text = sp_buffer_string(&shorter);
    if (!text)
        sp_json_push(row, NULL);
    else if (strcmp(text, name) != 0)
        sp_json_push(row, sp_html_text(text));
}

/* `cut` is SP_PROFILE_COMPLETE, except for the stand-in for missing callers. */
static struct sp_error *number_function(struct sp_html_tables *tables,
                                        const struct sp_profile_function *function,
                                        enum sp_profile_unwind cut, uint32_t *number)
{
    uint32_t key[] = {function->id, cut};
    if (function->id && tables->matches)
        key[0] = tables->matches[function->id];
    SP_TRY(sp_intern(&tables->function_keys, key, sizeof key, number));
    if (*number < json_array_size(tables->functions))
        return NULL;

    uint32_t module = 0, file = 0;
    SP_TRY(
        number_string(tables, tables->profile->modules.items[function->module_id].name, &module));
    SP_TRY(number_string(tables, tables->profile->files.items[function->file_id], &file));
    json_t *row = json_pack("[oIII]", sp_html_text(function->name), (json_int_t)module,
                            (json_int_t)file, (json_int_t)function->line);
    add_short_name(&row, function->name);
    sp_json_push(&tables->functions, row);
    SP_TRY_ALLOC(tables->functions);
    return NULL;
}

struct sp_error *sp_html_number_function(struct sp_html_tables *tables,
                                         const struct sp_profile_function *function,
                                         uint32_t *number)
{
    return number_function(tables, function, SP_PROFILE_COMPLETE, number);
}

static struct sp_error *number_frame(struct sp_html_tables *tables, uint32_t id)
{
    const struct sp_profile *profile = tables->profile;
    const struct sp_profile_frame *frame = &profile->frames.items[id];
    struct page_frame key = {.style = sp_flame_style(frame),
                             .line = frame->line,
                             .instruction = tables->instructions[id]};
    SP_TRY(number_function(tables, &profile->functions.items[frame->function_id],
                           SP_PROFILE_COMPLETE, &key.function));
    SP_TRY(number_string(tables, profile->files.items[frame->file_id], &key.file));
    return sp_intern(&tables->frames, &key, sizeof key, &tables->frame_numbers[id]);
}

static struct sp_error *number_missing_callers(struct sp_html_tables *tables,
                                               enum sp_profile_unwind unwind, uint32_t *number)
{
    const struct sp_profile_function stand_in = {.name = sp_flame_cut_name(unwind)};
    struct page_frame key = {.style = SP_FLAME_CUT};
    SP_TRY(number_function(tables, &stand_in, unwind, &key.function));
    return sp_intern(&tables->frames, &key, sizeof key, number);
}

struct sp_error *sp_html_number_stack(struct sp_html_tables *tables, uint32_t stack_id,
                                      enum sp_profile_unwind unwind, uint32_t *number)
{
    uint64_t id = (uint64_t)unwind << 32 | stack_id;
    if (find_number(&tables->stack_numbers, id, number))
        return NULL;
    *number = (uint32_t)tables->stacks.count;
    struct sp_path path = {
        .stack = tables->profile->stacks.items[stack_id],
        .labels = tables->frame_numbers,
        .has_root = sp_profile_lacks_callers(unwind),
        .number = *number,
    };
    if (path.has_root)
        SP_TRY(number_missing_callers(tables, unwind, &path.root_label));
    for (uint32_t depth = path.stack.depth; depth-- > 0;) {
        if (tables->frame_numbers[path.stack.frame_ids[depth]] == UNNUMBERED)
            SP_TRY(number_frame(tables, path.stack.frame_ids[depth]));
    }
    SP_TRY(sp_vector_push(&tables->stacks, path));
    return sp_map_set(&tables->stack_numbers, id, *number);
}

struct sp_error *sp_html_number_waker(struct sp_html_tables *tables,
                                      const struct sp_profile_sample *sample, uint32_t *number)
{
    const struct sp_profile_wait *wait = &sample->wait;
    struct page_waker key = {0};
    SP_TRY(number_string(tables, sp_wait_reason_name(wait->reason), &key.reason));
    if (wait->waker_thread_id) {
        uint32_t run_id = tables->profile->events.items[sample->event_id].run_id;
        SP_TRY(sp_html_number_thread(tables, run_id, wait->waker_thread_id, &key.thread));
        key.thread++;
    }
    if (wait->waker_stack_id && tables->profile->stacks.items[wait->waker_stack_id].depth) {
        SP_TRY(sp_html_number_stack(tables, wait->waker_stack_id, SP_PROFILE_COMPLETE, &key.stack));
        key.stack++;
    }
    return sp_intern(&tables->wakers, &key, sizeof key, number);
}

/* Each key of `rows` is a struct of nothing but uint32_t. */
static struct sp_error *write_rows(const struct sp_interner *rows, const char *id,
                                   struct sp_output *output)
{
    SP_AUTO_HTML_NUMBERS struct sp_html_numbers numbers = {0};
    SP_TRY(sp_html_numbers_begin(&numbers, id, output));
    SP_FOR_EACH (key, &rows->keys) {
        const uint32_t *fields = (const void *)key->data;
        for (size_t i = 0; i < key->size / sizeof *fields; i++)
            sp_buffer_varint(&numbers.waiting, fields[i]);
        SP_TRY(sp_html_numbers_drain(&numbers));
    }
    return sp_html_numbers_end(&numbers);
}

/* In sorted order, each stack is its number, how many outer frames it shares with the one before,
 * how many it adds, and those. Each frame that is added is a point of the page's tree. */
static struct sp_error *write_stacks(struct sp_html_tables *tables, struct sp_output *output,
                                     json_int_t *points)
{
    SP_AUTO_HTML_NUMBERS struct sp_html_numbers numbers = {0};
    SP_TRY(sp_html_numbers_begin(&numbers, "stacks", output));
    sp_sort_paths(tables->stacks.items, tables->stacks.count);
    SP_FOR_EACH (path, &tables->stacks) {
        uint32_t length = sp_path_length(path);
        *points += length - path->shared;
        if (*points >= INT32_MAX)
            return sp_error_new("the profile has too many frames for one page; use a filter");
        sp_buffer_varint(&numbers.waiting, path->number);
        sp_buffer_varint(&numbers.waiting, path->shared);
        sp_buffer_varint(&numbers.waiting, length - path->shared);
        for (uint32_t level = path->shared; level < length; level++)
            sp_buffer_varint(&numbers.waiting, sp_path_label(path, level));
        SP_TRY(sp_html_numbers_drain(&numbers));
    }
    return sp_html_numbers_end(&numbers);
}

struct sp_error *sp_html_tables_finish(struct sp_html_tables *tables, json_t *description,
                                       struct sp_output *output)
{
    json_int_t points = 0;
    SP_TRY(write_rows(&tables->frames, "frames", output));
    SP_TRY(write_rows(&tables->wakers, "wakers", output));
    SP_TRY(write_stacks(tables, output, &points));

    json_t *strings = json_array();
    for (uint32_t i = 0; i < tables->strings.keys.count; i++)
        sp_json_push(&strings, sp_html_text(sp_interned_string(&tables->strings, i)));
    json_auto_t *members =
        json_pack("{sO sO so s{sI sI sI sI}}", "threads", tables->threads, "functions",
                  tables->functions, "strings", strings, "counts", "frames",
                  (json_int_t)tables->frames.keys.count, "stacks", (json_int_t)tables->stacks.count,
                  "points", points, "wakers", (json_int_t)tables->wakers.keys.count);
    if (json_object_update(description, members) != 0)
        return sp_error_no_memory();
    return NULL;
}
