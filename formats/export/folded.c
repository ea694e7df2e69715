/* A line for each distinct stack: its functions from the root, joined by semicolons, and its
 * weight. */
#include "formats/base/interner.h"
#include "formats/base/text.h"
#include "formats/export/exporter.h"
#include "formats/profile/paths.h"

/* A frame's label is its name's place in sorted order, so sorting the paths sorts the lines. */
struct folded_names {
    struct sp_interner distinct;
    SP_VECTOR(const char *) by_function, sorted;
    SP_VECTOR(uint32_t) labels; /* by frame id */
};

static void free_names(struct folded_names *names)
{
    sp_interner_free(&names->distinct);
    sp_vector_free(&names->by_function);
    sp_vector_free(&names->sorted);
    sp_vector_free(&names->labels);
}

static struct sp_error *add_name(struct folded_names *names, const char *name)
{
    SP_AUTO_FREE char *folded = sp_folded_name(name);
    SP_TRY_ALLOC(folded);
    SP_AUTO_BUFFER struct sp_buffer printable = {0};
    sp_append_printable(&printable, folded);
    SP_TRY_ALLOC(sp_buffer_string(&printable));
    uint32_t number;
    SP_TRY(sp_intern_string(&names->distinct, sp_buffer_string(&printable), &number));
    const char *kept = sp_interned_string(&names->distinct, number);
    if (number == names->sorted.count)
        SP_TRY(sp_vector_push(&names->sorted, kept));
    return sp_vector_push(&names->by_function, kept);
}

static int compare_names(const void *first, const void *second)
{
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

static struct sp_error *label_frames(const struct sp_profile *profile, struct folded_names *names)
{
    SP_TRY(sp_vector_reserve(&names->sorted, profile->functions.count));
    SP_FOR_EACH (function, &profile->functions)
        SP_TRY(add_name(names, function->name));
    sp_vector_sort(&names->sorted, compare_names);
    SP_FOR_EACH (frame, &profile->frames) {
        const char **found =
            bsearch(&names->by_function.items[frame->function_id], names->sorted.items,
                    names->sorted.count, sizeof *found, compare_names);
        SP_TRY(sp_vector_push(&names->labels, (uint32_t)(found - names->sorted.items)));
    }
    return NULL;
}

static struct sp_error *write_line(const struct folded_names *names, const struct sp_path *path,
                                   int64_t weight, struct sp_output *output)
{
    for (uint32_t level = 0; level < sp_path_length(path); level++) {
        if (level > 0)
            sp_buffer_byte(&output->buffer, ';');
        sp_buffer_text(&output->buffer, names->sorted.items[sp_path_label(path, level)]);
        SP_TRY(sp_output_drain(output));
    }
    sp_buffer_byte(&output->buffer, ' ');
    sp_append_integer(&output->buffer, weight);
    sp_buffer_byte(&output->buffer, '\n');
    return NULL;
}

struct sp_error *sp_export_folded(const struct sp_profile *profile, struct sp_output *output)
{
    __attribute__((cleanup(free_names))) struct folded_names names = {0};
    SP_AUTO_FREE struct sp_stack_weight *weights = NULL;
    SP_AUTO_VECTOR SP_VECTOR(struct sp_path) paths = {0};
    SP_TRY(sp_profile_sum_stacks(profile, 0, &weights));
    SP_TRY(label_frames(profile, &names));
    for (uint32_t id = 1; id < profile->stacks.count; id++) {
        struct sp_path path = {
            .stack = profile->stacks.items[id], .labels = names.labels.items, .number = id};
        if (weights[id].samples)
            SP_TRY(sp_vector_push(&paths, path));
    }
    sp_sort_paths(paths.items, paths.count);

    int64_t weight = 0;
    for (size_t i = 0; i < paths.count; i++) {
        const struct sp_path *path = &paths.items[i], *next = path + 1;
        weight += weights[path->number].weight;
        bool next_reads_the_same = i + 1 < paths.count && next->shared == sp_path_length(next);
        if (next_reads_the_same)
            continue;
        SP_TRY(write_line(&names, path, weight, output));
        weight = 0;
    }
    return NULL;
}
