#include "analyze/library/sample_list.h"

#include <assert.h>

#include "formats/profile/profile.h"

struct kept_stack {
    size_t frame_count;
    const struct sp_frame *frames[];
};

/* A thread has a list of them, the latest first. */
struct former_name {
    struct former_name *next;
    int64_t end_ns;
    const char *name;
};

/* NULL if there is no such row, as for SP_NULL. */
static void *find(const struct sp_sample_list *list, enum sp_store_table table, int64_t id)
{
    return sp_map_pointer(&list->by_id[table], (uint64_t)id);
}

static struct sp_error *keep(struct sp_sample_list *list, enum sp_store_table table, int64_t id,
                             const void *kept)
{
    SP_TRY_ALLOC(kept);
    return sp_map_set_pointer(&list->by_id[table], (uint64_t)id, (void *)kept);
}

/* For the tables whose first column is the id. A later row replaces an earlier one. */
static struct sp_error *keep_row(struct sp_sample_list *list, enum sp_store_table table,
                                 const void *row)
{
    const void *copy;
    SP_TRY(sp_copy_row(table, row, &list->kept, &copy));
    return keep(list, table, *sp_integer_in(row, &sp_table_definitions[table].columns[0]), copy);
}

static struct sp_error *keep_frame(struct sp_sample_list *list, const struct sp_frame_row *row)
{
    const struct sp_function_row *function = find(list, SP_TABLE_FUNCTIONS, row->function_id);
    const struct sp_symbol_row *symbol = find(list, SP_TABLE_SYMBOLS, row->symbol_id);
    const struct sp_module_row *module = find(list, SP_TABLE_MODULES, row->module_id);
    const struct sp_file_row *file = find(list, SP_TABLE_FILES, row->file_id);
    assert(function);
    const struct sp_frame frame = {.function = function->function,
                                   .signature = function->signature,
                                   .symbol = symbol ? symbol->symbol : NULL,
                                   .module = module ? module->module : NULL,
                                   .file = file ? file->file : NULL,
                                   .kind = sp_profile_kind_name(row->kind),
                                   .offset = row->address == SP_NULL ? 0 : (uint64_t)row->address,
                                   .line = row->line == SP_NULL ? 0 : (uint32_t)row->line,
                                   .is_inlined = row->inlined != 0};
    return keep(list, SP_TABLE_FRAMES, row->frame_id,
                sp_arena_copy(&list->kept, &frame, sizeof frame));
}

static struct sp_error *keep_stack(struct sp_sample_list *list, const struct sp_stack_row *row)
{
    SP_TRY(sp_parse_stack(row, list->by_id[SP_TABLE_FRAMES].count, &list->frame_ids));
    size_t count = list->frame_ids.count;
    struct kept_stack *stack =
        sp_arena_allocate(&list->kept, sizeof *stack + count * sizeof(const struct sp_frame *));
    SP_TRY_ALLOC(stack);
    stack->frame_count = count;
    for (size_t i = 0; i < count; i++)
        stack->frames[i] = find(list, SP_TABLE_FRAMES, list->frame_ids.items[i]);
    return keep(list, SP_TABLE_STACKS, row->stack_id, stack);
}

static struct sp_error *keep_former_name(struct sp_sample_list *list,
                                         const struct sp_former_thread_name_row *row)
{
    const void *copy;
    SP_TRY(sp_copy_row(SP_TABLE_FORMER_THREAD_NAMES, row, &list->kept, &copy));
    const struct sp_former_thread_name_row *kept = copy;
    const struct former_name former = {find(list, SP_TABLE_FORMER_THREAD_NAMES, row->thread_id),
                                       kept->end_ns, kept->thread};
    return keep(list, SP_TABLE_FORMER_THREAD_NAMES, row->thread_id,
                sp_arena_copy(&list->kept, &former, sizeof former));
}

struct sp_error *sp_sample_list_warn(struct sp_sample_list *list, const char *kind,
                                     const char *subject, const char *advice)
{
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    sp_buffer_text(&text, kind);
    if (subject && *subject)
        sp_buffer_printf(&text, " (%s)", subject);
    SP_TRY(sp_buffer_check(&text));
    uint32_t number;
    SP_TRY(sp_intern(&list->warning_keys, text.data, text.size, &number));
    if (number < list->warnings.count)
        return NULL;
    sp_buffer_printf(&text, ": %s", advice);
    SP_TRY(sp_buffer_check(&text));
    const char *warning = sp_arena_copy(&list->kept, text.data, text.size);
    SP_TRY_ALLOC(warning);
    return sp_vector_push(&list->warnings, warning);
}

static struct sp_error *keep_diagnostic(struct sp_sample_list *list,
                                        const struct sp_diagnostic_row *row)
{
    if (strcmp(row->severity, "warning") != 0)
        return NULL;
    return sp_sample_list_warn(list, row->kind, row->subject, row->advice);
}

static struct sp_error *keep_sample(struct sp_sample_list *list, const struct sp_sample_row *row)
{
    if (row->sample_id <= list->last_taken_id)
        return NULL;
    if (sp_sample_list_is_empty(list)) {
        list->waiting.count = 0;
        list->next = 0;
    }
    return sp_vector_push(&list->waiting, *row);
}

static struct sp_error *receive(struct sp_row_receiver *receiver, enum sp_store_table table,
                                const void *row)
{
    struct sp_sample_list *list = SP_CONTAINER_OF(receiver, struct sp_sample_list, receiver);
    switch (table) {
    case SP_TABLE_SAMPLES:
        return keep_sample(list, row);
    case SP_TABLE_STACKS:
        return keep_stack(list, row);
    case SP_TABLE_FRAMES:
        return keep_frame(list, row);
    case SP_TABLE_FORMER_THREAD_NAMES:
        return keep_former_name(list, row);
    case SP_TABLE_DIAGNOSTICS:
        return keep_diagnostic(list, row);
    case SP_TABLE_EVENTS:
    case SP_TABLE_PROCESSES:
    case SP_TABLE_THREADS:
    case SP_TABLE_MODULES:
    case SP_TABLE_FILES:
    case SP_TABLE_SYMBOLS:
    case SP_TABLE_FUNCTIONS:
        return keep_row(list, table, row);
    default:
        return NULL;
    }
}

static void forget_rows(struct sp_sample_list *list)
{
    for (int table = 0; table < SP_TABLE_COUNT; table++)
        sp_map_free(&list->by_id[table]);
    sp_vector_free(&list->waiting);
    list->next = 0;
}

void sp_sample_list_begin(struct sp_sample_list *list)
{
    list->receiver.take = receive;
    forget_rows(list);
}

void sp_sample_list_free(struct sp_sample_list *list)
{
    forget_rows(list);
    sp_vector_free(&list->frame_ids);
    sp_interner_free(&list->warning_keys);
    sp_vector_free(&list->warnings);
    sp_arena_free(&list->kept);
}

static const char *thread_name_at(const struct sp_sample_list *list,
                                  const struct sp_thread_row *thread, int64_t time_ns)
{
    const char *name = thread->thread;
    const struct former_name *former = find(list, SP_TABLE_FORMER_THREAD_NAMES, thread->thread_id);
    for (; former && former->end_ns > time_ns; former = former->next)
        name = former->name;
    return name;
}

void sp_sample_list_take(struct sp_sample_list *list, struct sp_sample *sample)
{
    assert(!sp_sample_list_is_empty(list));
    const struct sp_sample_row *row = &list->waiting.items[list->next++];
    const struct sp_event_row *event = find(list, SP_TABLE_EVENTS, row->event_id);
    const struct sp_thread_row *thread = find(list, SP_TABLE_THREADS, row->thread_id);
    const struct kept_stack *stack = find(list, SP_TABLE_STACKS, row->stack_id);
    assert(event && thread && stack);
    const struct sp_process_row *process = find(list, SP_TABLE_PROCESSES, thread->process_id);
    list->last_taken_id = row->sample_id;
    *sample = (struct sp_sample){.event = event->event,
                                 .unit = event->unit,
                                 .weight = (uint64_t)row->weight,
                                 .time_ns = row->time_ns,
                                 .pid = (uint32_t)process->pid,
                                 .tid = (uint32_t)thread->tid,
                                 .process = process->process,
                                 .thread = thread_name_at(list, thread, row->time_ns),
                                 .cpu = row->cpu == SP_NULL ? -1 : (int32_t)row->cpu,
                                 .is_guessed = row->outcome % 2 != 0,
                                 .unwind = sp_profile_unwind_name(row->outcome / 2),
                                 .frames = stack->frames,
                                 .frame_count = stack->frame_count};
}
