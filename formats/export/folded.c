/* A line for each distinct stack: its functions from the root, joined by semicolons, and its
 * weight. */
#include "formats/base/interner.h"
#include "formats/base/text.h"
#include "formats/export/exporter.h"

struct line {
    const uint32_t *names;
    size_t depth;
    int64_t weight;
};

struct folding {
    const struct sp_profile *profile;
    struct sp_interner names, paths;
    SP_VECTOR(uint32_t) function_names; /* the name's number plus 1 */
    SP_VECTOR(uint32_t) path;
    SP_VECTOR(struct line) lines; /* by the path's number */
};

static void free_folding(struct folding *folding)
{
    sp_interner_free(&folding->names);
    sp_interner_free(&folding->paths);
    sp_vector_free(&folding->function_names);
    sp_vector_free(&folding->path);
    sp_vector_free(&folding->lines);
}

static struct sp_error *intern_name(struct folding *folding, uint32_t function_id)
{
    SP_AUTO_FREE char *name = sp_folded_name(folding->profile->functions.items[function_id].name);
    SP_TRY_ALLOC(name);
    SP_AUTO_BUFFER struct sp_buffer printable = {0};
    sp_append_printable(&printable, name);
    SP_TRY_ALLOC(sp_buffer_string(&printable));
    uint32_t number;
    SP_TRY(sp_intern_string(&folding->names, sp_buffer_string(&printable), &number));
    folding->function_names.items[function_id] = number + 1;
    return NULL;
}

static struct sp_error *fold(struct folding *folding, uint32_t stack_id, int64_t weight)
{
    uint32_t depth = folding->profile->stacks.items[stack_id].depth;
    SP_TRY(sp_vector_resize(&folding->path, depth));
    for (uint32_t i = 0; i < depth; i++) {
        uint32_t function_id = sp_profile_frame_at(folding->profile, stack_id, i)->function_id;
        if (!folding->function_names.items[function_id])
            SP_TRY(intern_name(folding, function_id));
        folding->path.items[depth - 1 - i] = folding->function_names.items[function_id] - 1;
    }
    uint32_t number;
    SP_TRY(sp_intern(&folding->paths, folding->path.items, depth * sizeof(uint32_t), &number));
    SP_TRY(sp_vector_resize(&folding->lines, folding->paths.keys.count));
    struct line *line = &folding->lines.items[number];
    line->names = (const void *)folding->paths.keys.items[number].data;
    line->depth = depth;
    line->weight += weight;
    return NULL;
}

static int compare_lines(const void *first, const void *second, void *names)
{
    const struct line *a = first, *b = second;
    for (size_t i = 0; i < a->depth && i < b->depth; i++) {
        if (a->names[i] != b->names[i])
            return strcmp(sp_interned_string(names, a->names[i]),
                          sp_interned_string(names, b->names[i]));
    }
    return SP_COMPARE(a->depth, b->depth);
}

struct sp_error *sp_export_folded(const struct sp_profile *profile, struct sp_output *output)
{
    __attribute__((cleanup(free_folding))) struct folding folding = {.profile = profile};
    SP_AUTO_FREE struct sp_stack_weight *weights = NULL;
    SP_TRY(sp_profile_sum_stacks(profile, 0, &weights));
    SP_TRY(sp_vector_resize(&folding.function_names, profile->functions.count));
    for (uint32_t stack_id = 1; stack_id < profile->stacks.count; stack_id++) {
        if (weights[stack_id].samples)
            SP_TRY(fold(&folding, stack_id, weights[stack_id].weight));
    }
    if (folding.lines.count)
        qsort_r(folding.lines.items, folding.lines.count, sizeof(struct line), compare_lines,
                &folding.names);
    SP_FOR_EACH (line, &folding.lines) {
        for (size_t i = 0; i < line->depth; i++) {
            sp_buffer_text(&output->buffer, sp_interned_string(&folding.names, line->names[i]));
            sp_buffer_byte(&output->buffer, i + 1 < line->depth ? ';' : ' ');
            SP_TRY(sp_output_drain(output));
        }
        sp_append_integer(&output->buffer, line->weight);
        sp_buffer_byte(&output->buffer, '\n');
    }
    return NULL;
}
