#include "analyze/symbolize/code_index.h"

struct unit_functions {
    struct sp_unit *unit;
    SP_VECTOR(struct sp_function_code) functions;
    sp_spans ranges;
};

void sp_code_index_free(struct sp_code_index *index)
{
    SP_MAP_FOR_EACH (entry, &index->unit_functions) {
        struct unit_functions *unit = entry->pointer;
        if (!unit)
            continue;
        SP_FOR_EACH (function, &unit->functions) {
            sp_vector_free(&function->calls);
            sp_vector_free(&function->call_ranges);
        }
        sp_vector_free(&unit->functions);
        sp_vector_free(&unit->ranges);
        free(unit);
    }
    sp_map_free(&index->unit_functions);
    sp_unit_index_free(&index->units);
}

/* Functions sit in namespaces, classes and other functions, so nothing can be left out. */
static struct sp_error *list_functions(struct unit_functions *list)
{
    struct sp_die die;
    if (!sp_die_read(list->unit, list->unit->root_offset, &die))
        return NULL;
    for (struct sp_die_walk walk = sp_die_walk_below(&die);
         sp_die_walk_next(&walk, SP_DIE_FUNCTION_CODE, &die);) {
        size_t first = list->ranges.count;
        SP_TRY(sp_die_add_ranges(&die, list->functions.count, &list->ranges));
        if (list->ranges.count > first)
            SP_TRY(sp_vector_push(&list->functions, (struct sp_function_code){
                                                        .offset = die.offset,
                                                        .start = list->ranges.items[first].start}));
    }
    return sp_spans_sort(&list->ranges);
}

static struct sp_error *list_calls(struct sp_unit *unit, struct sp_function_code *function)
{
    struct sp_die die;
    size_t nested_depth = 0; /* of a function within, whose calls are its own */
    function->has_calls = true;
    if (!sp_die_read(unit, function->offset, &die))
        return NULL;
    for (struct sp_die_walk walk = sp_die_walk_below(&die);
         sp_die_walk_next(&walk, SP_DIE_INLINED_CODE | SP_DIE_FUNCTION_CODE, &die);) {
        if (nested_depth && walk.least_depth > nested_depth)
            continue;
        nested_depth = die.tag == DW_TAG_subprogram ? walk.depth : 0;
        uint32_t caller = (uint32_t)function->calls.count;
        while (caller && function->calls.items[caller - 1].depth >= walk.least_depth)
            caller = function->calls.items[caller - 1].caller;
        SP_TRY(sp_vector_push(&function->calls,
                              (struct sp_inlined_call){die.offset, caller, (uint32_t)walk.depth}));
        if (!nested_depth)
            SP_TRY(sp_die_add_ranges(&die, function->calls.count, &function->call_ranges));
    }
    return sp_spans_sort(&function->call_ranges);
}

struct sp_error *sp_code_index_find(struct sp_code_index *index, uint64_t address,
                                    struct sp_code_place *place)
{
    struct sp_unit *unit;
    *place = (struct sp_code_place){0};
    if (!index->info)
        return NULL;
    SP_TRY(sp_unit_index_find(&index->units, sp_debug_info_dwarf(index->info), address, &unit));
    if (!unit)
        return NULL;
    struct sp_map_entry *entry = sp_map_insert(&index->unit_functions, (uintptr_t)unit);
    SP_TRY_ALLOC(entry);
    struct unit_functions *list = entry->pointer;
    if (!list) {
        SP_TRY_ALLOC(entry->pointer = list = calloc(1, sizeof *list));
        SP_TRY(sp_debug_info_full_unit(index->info, unit, &list->unit));
        SP_TRY(list_functions(list));
    }
    place->unit = list->unit;
    const struct sp_span *range = sp_spans_lowest(&list->ranges, address);
    if (!range)
        return NULL;
    struct sp_function_code *function = &list->functions.items[range->value];
    if (!function->has_calls)
        SP_TRY(list_calls(list->unit, function));
    range = sp_spans_highest(&function->call_ranges, address);
    place->function = function;
    place->innermost_call = range ? (uint32_t)range->value : 0;
    return NULL;
}
