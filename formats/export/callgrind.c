/* Callgrind's format. Its readers take a function's inclusive cost to be the sum of the calls to
 * it. So that this is the database's `total`, one root calls every stack's first function, and a
 * call to a function that is already on the stack carries no cost. */
#include "formats/base/interner.h"
#include "formats/base/text.h"
#include "formats/export/exporter.h"

/* The root is function 0. */
struct callgrind_place {
    uint32_t function_id, file_id, line;
    uint32_t callee_id; /* 0 for the function's own cost */
};

struct cost {
    struct callgrind_place place;
    int64_t weight, samples, calls;
};

struct function {
    uint32_t file_id; /* readers split a function by file, so each gets one */
    uint32_t on_stack_id;
    bool named;
};

struct callgrind {
    const struct sp_profile *profile;
    struct sp_buffer *out;
    struct sp_interner places, names;
    SP_VECTOR(struct cost) costs;
    SP_VECTOR(struct function) functions;
    SP_VECTOR(bool) named_files;
    SP_VECTOR(bool) named_modules;
    struct sp_stack_weight whole;
};

static void free_callgrind(struct callgrind *callgrind)
{
    sp_interner_free(&callgrind->places);
    sp_interner_free(&callgrind->names);
    sp_vector_free(&callgrind->costs);
    sp_vector_free(&callgrind->functions);
    sp_vector_free(&callgrind->named_files);
    sp_vector_free(&callgrind->named_modules);
}

static struct sp_error *charge(struct callgrind *callgrind, struct callgrind_place place,
                               struct sp_stack_weight amount, bool is_recursive)
{
    uint32_t number;
    SP_TRY(sp_intern(&callgrind->places, &place, sizeof place, &number));
    SP_TRY(sp_vector_resize(&callgrind->costs, callgrind->places.keys.count));
    struct cost *cost = &callgrind->costs.items[number];
    cost->place = place;
    cost->calls += amount.samples;
    if (!is_recursive) {
        cost->weight += amount.weight;
        cost->samples += amount.samples;
    }
    return NULL;
}

static struct sp_error *add_stack(struct callgrind *callgrind, uint32_t stack_id,
                                  struct sp_stack_weight amount)
{
    const struct sp_profile *profile = callgrind->profile;
    struct callgrind_place place = {0};
    for (uint32_t depth = profile->stacks.items[stack_id].depth; depth--;) {
        const struct sp_profile_frame *frame = sp_profile_frame_at(profile, stack_id, depth);
        struct function *function = &callgrind->functions.items[frame->function_id];
        place.callee_id = frame->function_id;
        SP_TRY(charge(callgrind, place, amount, function->on_stack_id == stack_id));
        function->on_stack_id = stack_id;
        uint32_t declared_in = profile->functions.items[frame->function_id].file_id;
        if (!function->file_id || (declared_in && frame->file_id == declared_in))
            function->file_id = frame->file_id;
        place = (struct callgrind_place){frame->function_id, frame->file_id, frame->line, 0};
    }
    callgrind->whole.weight += amount.weight;
    callgrind->whole.samples += amount.samples;
    return charge(callgrind, place, amount, false);
}

/* A name is given once, and its number stands for it afterwards. */
static void put_name(struct sp_buffer *out, const char *key, uint32_t id, bool *named,
                     const char *name)
{
    sp_buffer_printf(out, "%s=(%u)", key, id + 1);
    if (!*named) {
        sp_buffer_byte(out, ' ');
        sp_append_printable(out, name && name[strspn(name, " ")] ? name : "???");
    }
    sp_buffer_byte(out, '\n');
    *named = true;
}

/* Readers merge functions of one name and file, so a second one is told apart. */
static struct sp_error *make_unique_name(struct callgrind *callgrind, uint32_t id,
                                         struct sp_buffer *name)
{
    const struct sp_profile_function *function = &callgrind->profile->functions.items[id];
    const char *module = callgrind->profile->modules.items[function->module_id].name;
    for (int attempt = 0;; attempt++) {
        name->size = 0;
        if (!id)
            sp_buffer_text(name, "(root)");
        else if (attempt > 0 && function->signature)
            sp_buffer_text(name, function->signature);
        else
            sp_buffer_text(name, function->name);
        if (attempt > 1)
            sp_buffer_printf(name, " (%s #%u)", module ?: "function", id);
        size_t length = name->size, known = callgrind->names.keys.count;
        sp_buffer_append(name, &callgrind->functions.items[id].file_id, sizeof(uint32_t));
        SP_TRY(sp_buffer_check(name));
        uint32_t number;
        SP_TRY(sp_intern(&callgrind->names, name->data, name->size, &number));
        name->size = length;
        if (number == known || attempt > 1)
            return NULL;
    }
}

static struct sp_error *put_function(struct callgrind *callgrind, uint32_t id, bool is_callee)
{
    const struct sp_profile *profile = callgrind->profile;
    struct function *function = &callgrind->functions.items[id];
    uint32_t module_id = profile->functions.items[id].module_id;
    const struct sp_profile_module *module = &profile->modules.items[module_id];
    SP_AUTO_BUFFER struct sp_buffer name = {0};
    if (!function->named) {
        SP_TRY(make_unique_name(callgrind, id, &name));
        SP_TRY_ALLOC(sp_buffer_string(&name));
    }
    put_name(callgrind->out, is_callee ? "cob" : "ob", module_id,
             &callgrind->named_modules.items[module_id], module->path ?: module->name);
    put_name(callgrind->out, is_callee ? "cfi" : "fl", function->file_id,
             &callgrind->named_files.items[function->file_id],
             profile->files.items[function->file_id]);
    put_name(callgrind->out, is_callee ? "cfn" : "fn", id, &function->named, (char *)name.data);
    return NULL;
}

static struct sp_error *put_cost(struct callgrind *callgrind, const struct cost *cost)
{
    const struct callgrind_place *place = &cost->place;
    if (place->callee_id) {
        SP_TRY(put_function(callgrind, place->callee_id, true));
        sp_buffer_printf(callgrind->out, "calls=%lld %u\n", (long long)cost->calls,
                         callgrind->profile->functions.items[place->callee_id].line);
    }
    bool in_its_file = place->file_id == callgrind->functions.items[place->function_id].file_id;
    sp_buffer_printf(callgrind->out, "%u %lld %lld\n", in_its_file ? place->line : 0,
                     (long long)cost->weight, (long long)cost->samples);
    return NULL;
}

static void put_header_line(struct sp_buffer *out, const char *key, const char *text)
{
    if (!text || !*text)
        return;
    sp_buffer_text(out, key);
    sp_append_printable(out, text);
    sp_buffer_byte(out, '\n');
}

static void put_header(const struct callgrind *callgrind)
{
    const struct sp_profile *profile = callgrind->profile;
    struct sp_buffer *out = callgrind->out;
    sp_buffer_text(out, "# callgrind format\nversion: 1\ncreator: spoolprof " SP_VERSION "\n");
    put_header_line(out, "cmd: ", profile->run->command);
    put_header_line(out, "desc: Event: ", profile->event->name);
    put_header_line(out, "desc: Filters: ", profile->filters);
    SP_FOR_EACH (diagnostic, &profile->diagnostics) {
        if (strcmp(diagnostic->severity, "warning") == 0)
            put_header_line(out, "desc: Warning: ", diagnostic->advice);
    }
    static const char *const units[] = {[SP_PROFILE_COUNT] = "Events",
                                        [SP_PROFILE_NANOSECONDS] = "Nanoseconds",
                                        [SP_PROFILE_BYTES] = "Bytes"};
    sp_buffer_printf(out, "positions: line\nevents: %s Samples\nsummary: %lld %lld\n",
                     units[profile->event->unit], (long long)callgrind->whole.weight,
                     (long long)callgrind->whole.samples);
}

static int compare_costs(const void *first, const void *second)
{
    const struct callgrind_place *a = first, *b = second;
    if (a->function_id != b->function_id)
        return SP_COMPARE(a->function_id, b->function_id);
    if (a->line != b->line)
        return SP_COMPARE(a->line, b->line);
    if (a->callee_id != b->callee_id)
        return SP_COMPARE(a->callee_id, b->callee_id);
    return SP_COMPARE(a->file_id, b->file_id);
}

struct sp_error *sp_export_callgrind(const struct sp_profile *profile, struct sp_output *output)
{
    __attribute__((cleanup(free_callgrind))) struct callgrind callgrind = {.profile = profile,
                                                                           .out = &output->buffer};
    SP_TRY(sp_vector_resize(&callgrind.functions, profile->functions.count));
    SP_TRY(sp_vector_resize(&callgrind.named_files, profile->files.count));
    SP_TRY(sp_vector_resize(&callgrind.named_modules, profile->modules.count));
    SP_AUTO_FREE struct sp_stack_weight *weights = NULL;
    SP_TRY(sp_profile_sum_stacks(profile, 0, &weights));
    for (uint32_t stack_id = 1; stack_id < profile->stacks.count; stack_id++) {
        if (weights[stack_id].samples)
            SP_TRY(add_stack(&callgrind, stack_id, weights[stack_id]));
    }
    sp_vector_sort(&callgrind.costs, compare_costs);

    put_header(&callgrind);
    SP_FOR_EACH (cost, &callgrind.costs) {
        if (cost == callgrind.costs.items ||
            cost[-1].place.function_id != cost->place.function_id) {
            sp_buffer_byte(callgrind.out, '\n');
            SP_TRY(put_function(&callgrind, cost->place.function_id, false));
        }
        SP_TRY(put_cost(&callgrind, cost));
        SP_TRY(sp_output_drain(output));
    }
    return NULL;
}
