#include "formats/text_profile/call_graph.h"

struct stack_writer {
    struct sp_frame_numbering *numbering;
    struct sp_sink *sink;
    uint32_t most_named_callers;
    struct sp_buffer callers; /* the frames outside the context that is being written */
    bool lacks_callers;
    struct sp_buffer stack;
};

static void free_writer(struct stack_writer *writer)
{
    sp_buffer_free(&writer->callers);
    sp_buffer_free(&writer->stack);
}

void sp_call_graph_free(struct sp_call_graph *graph)
{
    sp_vector_free(&graph->contexts);
    sp_vector_free(&graph->costs);
    sp_vector_free(&graph->calls);
}

static bool is_same_function(const struct sp_graph_context *a, const struct sp_graph_context *b)
{
    return a->function.name == b->function.name && a->function.module == b->function.module &&
           a->function.file == b->function.file;
}

static void link_call(struct sp_graph_context *caller, struct sp_graph_context *callee,
                      const struct sp_graph_call *call)
{
    if (caller == callee || !call->weight)
        return;
    caller->cost += call->weight;
    /* Callgrind makes up a call when a function returns to one that it has not seen. */
    if (callee->named_callers && callee->caller_name != caller->function.name &&
        !is_same_function(caller, callee))
        return;
    callee->cost_of_calls_to_it += call->weight;
    if (!callee->caller) {
        callee->caller = caller;
        callee->call_site = call->site;
    }
    if (callee->caller != caller)
        callee->has_several_callers = true;
    if (callee->call_site.line != call->site.line || callee->call_site.file != call->site.file)
        callee->call_site = (struct sp_graph_line){0};
}

void sp_call_graph_link(struct sp_call_graph *graph)
{
    struct sp_graph_context *contexts = graph->contexts.items;
    SP_FOR_EACH (call, &graph->calls)
        link_call(&contexts[call->caller], &contexts[call->callee], call);
    SP_FOR_EACH (cost, &graph->costs)
        if (cost->event == graph->first_event)
            contexts[cost->context].cost += cost->weight;
}

bool sp_call_graph_has_one_root(const struct sp_call_graph *graph)
{
    uint64_t total = 0;
    SP_FOR_EACH (cost, &graph->costs)
        if (cost->event == graph->first_event)
            total += cost->weight;
    size_t roots = 0;
    SP_FOR_EACH (context, &graph->contexts) {
        if (context->caller || !context->cost)
            continue;
        if (context->cost != total)
            return false;
        roots++;
    }
    return roots == 1;
}

/* A function can be called, and be a root as well, such as a signal's handler. */
static bool has_one_caller(const struct sp_graph_context *context)
{
    return context->caller && !context->has_several_callers &&
           (context->named_callers || context->cost_of_calls_to_it >= context->cost);
}

static struct sp_error *number_frame(const struct stack_writer *writer,
                                     const struct sp_graph_function *function,
                                     struct sp_graph_line place, uint32_t *number)
{
    const struct sp_named_frame_record frame = {.flags = function->flags,
                                                .line = place.line,
                                                .function = function->shown_name ?: function->name,
                                                .module = function->module,
                                                .function_file = function->file,
                                                .file = place.file};
    return sp_number_frame(writer->numbering, frame, writer->sink, number);
}

static struct sp_error *add_caller(struct stack_writer *writer, struct sp_graph_context *callee,
                                   bool with_line)
{
    uint32_t *known = &callee->frames[with_line ? 1 : 0];
    if (!*known) {
        struct sp_graph_line site = {0};
        if (with_line)
            site = callee->call_site;
        SP_TRY(number_frame(writer, &callee->caller->function, site, known));
        (*known)++;
    }
    sp_buffer_varint(&writer->callers, *known - 1);
    return NULL;
}

/* Callgrind keeps one stack for a thread. After a switch it piles the new coroutine's frames on the
 * old one's, and takes the new one's returns for calls. */
static bool switches_stacks(const struct sp_graph_function *function)
{
    static const char *const names[] = {"swapcontext", "setcontext", "jump_fcontext",
                                        "ontop_fcontext"};
    const char *name = function->name + strspn(function->name, "_");
    size_t length = strcspn(name, "@");
    for (size_t i = 0; i < SP_COUNT_OF(names); i++)
        if (strlen(names[i]) == length && memcmp(name, names[i], length) == 0)
            return true;
    return false;
}

/* Where a context has several callers, they agree in the functions that it names. So any one of
 * them serves to find those functions, though not their lines. */
static struct sp_error *find_callers(struct stack_writer *writer, struct sp_graph_context *leaf)
{
    struct sp_graph_context *context = leaf;
    uint32_t named = leaf->named_callers;
    bool is_only_path = true;
    writer->callers.size = 0;
    writer->lacks_callers = true;
    for (size_t depth = 1; context->caller; depth++) {
        bool has_line = is_only_path;
        if (!has_one_caller(context))
            is_only_path = false;
        if (!is_only_path && !named)
            return NULL;
        /* Only calls that go round in a circle get to that depth. */
        if (depth == SP_MAX_NAMED_DEPTH || context->caller->switches_stacks) {
            writer->callers.size = 0;
            return NULL;
        }
        /* A context does not tell how often a function has called itself, so that shows once. */
        if (!is_same_function(context, context->caller)) {
            SP_TRY(add_caller(writer, context, has_line));
            if (named)
                named--;
        }
        context = context->caller;
        if (is_only_path || context->named_callers < named)
            named = context->named_callers;
    }
    bool may_be_cut = !is_only_path && leaf->named_callers == writer->most_named_callers;
    writer->lacks_callers = named || may_be_cut;
    return NULL;
}

static struct sp_error *write_sample(struct stack_writer *writer,
                                     const struct sp_graph_function *function,
                                     const struct sp_graph_cost *cost, struct sp_record record)
{
    uint32_t leaf;
    SP_TRY(number_frame(writer, function, cost->place, &leaf));
    SP_TRY(sp_buffer_check(&writer->callers));
    writer->stack.size = 0;
    sp_buffer_varint(&writer->stack, leaf);
    sp_buffer_append(&writer->stack, writer->callers.data, writer->callers.size);
    SP_TRY(sp_buffer_check(&writer->stack));
    uint32_t flags = record.named_sample.flags;
    record.named_sample = (struct sp_named_sample_record){
        .event = cost->event,
        .flags = flags | (writer->lacks_callers ? SP_NAMED_SAMPLE_LACKS_CALLERS : 0),
        .weight = cost->weight,
        .frames = {writer->stack.data, writer->stack.size}};
    return writer->sink->take(writer->sink, &record);
}

static int compare_costs(const void *first, const void *second)
{
    const struct sp_graph_cost *a = first, *b = second;
    if (a->context != b->context)
        return SP_COMPARE(a->context, b->context);
    if (a->place.file != b->place.file)
        return strcmp(a->place.file ?: "", b->place.file ?: "");
    if (a->place.line != b->place.line)
        return SP_COMPARE(a->place.line, b->place.line);
    return SP_COMPARE(a->event, b->event);
}

struct sp_error *sp_call_graph_write(struct sp_call_graph *graph, uint32_t pid, uint32_t tid,
                                     struct sp_frame_numbering *numbering, struct sp_sink *sink)
{
    __attribute__((cleanup(free_writer))) struct stack_writer writer = {.numbering = numbering,
                                                                        .sink = sink};
    struct sp_graph_context *contexts = graph->contexts.items;
    SP_FOR_EACH (context, &graph->contexts) {
        writer.most_named_callers = SP_MAX(writer.most_named_callers, context->named_callers);
        context->switches_stacks = switches_stacks(&context->function);
    }

    sp_vector_sort(&graph->costs, compare_costs);
    const struct sp_record record = {.type = SP_RECORD_NAMED_SAMPLE,
                                     .pid = pid,
                                     .tid = tid,
                                     .named_sample.flags =
                                         graph->is_in_region ? SP_NAMED_SAMPLE_IN_REGION : 0};
    const struct sp_graph_context *followed = NULL;
    for (size_t i = 0; i < graph->costs.count; i++) {
        struct sp_graph_cost *cost = &graph->costs.items[i];
        if (i + 1 < graph->costs.count && compare_costs(cost, cost + 1) == 0) {
            cost[1].weight += cost->weight;
            continue;
        }
        struct sp_graph_context *context = &contexts[cost->context];
        if (context != followed)
            SP_TRY(find_callers(&writer, context));
        followed = context;
        if (graph->is_flat)
            writer.lacks_callers = true;
        SP_TRY(write_sample(&writer, &context->function, cost, record));
    }
    return NULL;
}
