#include "analyze/values/parameters.h"

#include "analyze/symbolize/declaration.h"
#include "analyze/values/whereabouts.h"

enum {
    MOST_PARAMETERS = 64,
    MOST_ORIGINS = 8,
};

/* The offsets of the parameters of one entry. */
struct parameter_list {
    struct sp_unit *unit;
    uint64_t offsets[MOST_PARAMETERS];
    size_t count;
};

static void list_parameters(const struct sp_die *function, struct parameter_list *list)
{
    struct sp_die child;
    list->unit = function->unit;
    list->count = 0;
    for (struct sp_die_walk walk = sp_die_walk_below(function);
         list->count < MOST_PARAMETERS && sp_die_walk_next(&walk, SP_DIE_ANY, &child);)
        if (walk.depth == 1 && child.tag == DW_TAG_formal_parameter)
            list->offsets[list->count++] = child.offset;
}

/* The last of the chain of abstract origins. A specification is a mere declaration, whose
 * parameters have no names and are not referred to. */
static struct sp_error *find_abstract(const struct sp_die *concrete, struct sp_die *abstract)
{
    struct sp_dwarf_value origin;
    bool found = true;
    *abstract = *concrete;
    for (int i = 0;
         found && i < MOST_ORIGINS && sp_die_attribute(abstract, DW_AT_abstract_origin, &origin);
         i++)
        SP_TRY(sp_die_follow_value(abstract, origin, abstract, &found));
    return NULL;
}

/* A copy of a function leaves out the parameters that it has no use for. */
static struct sp_error *find_concrete(const struct parameter_list *concrete,
                                      const struct sp_die *declared, struct sp_die *parameter,
                                      bool *found)
{
    *found = false;
    for (size_t i = 0; i < concrete->count && !*found; i++) {
        struct sp_die abstract;
        if (!sp_die_read(concrete->unit, concrete->offsets[i], parameter))
            continue;
        SP_TRY(find_abstract(parameter, &abstract));
        *found = sp_die_key(&abstract) == sp_die_key(declared);
    }
    return NULL;
}

/* An assignment to a parameter may need no instruction, and then has been made already at the
 * entry. That shows as a computed value there, or as registers that repeat or are out of order. */
static struct sp_error *check_entry(const struct sp_code_point *point,
                                    const struct parameter_list *parameters, bool *is_as_passed)
{
    unsigned last_place = 0;
    *is_as_passed = true;
    for (size_t i = 0; i < parameters->count; i++) {
        struct sp_die parameter;
        struct sp_dwarf_value constant;
        struct sp_pieces pieces;
        if (!sp_die_read(parameters->unit, parameters->offsets[i], &parameter))
            continue;
        if (point->subprogram->is_from_llvm &&
            sp_die_attribute(&parameter, DW_AT_const_value, &constant))
            *is_as_passed = false;
        SP_TRY(sp_pieces_at(point, &parameter, point->subprogram->entry, &pieces));
        for (const struct sp_piece *piece = pieces.items; piece < pieces.items + pieces.count;
             piece++) {
            unsigned place = sp_argument_place(point, piece->in_register);
            if ((place && place <= last_place) ||
                (piece->is_value && piece->in_register == SP_NO_REGISTER))
                *is_as_passed = false;
            last_place = SP_MAX(last_place, place);
        }
    }
    return NULL;
}

static struct sp_error *find_inlined_start(const struct sp_die *call, uint64_t *start)
{
    SP_AUTO_VECTOR sp_spans ranges = {0};
    SP_TRY(sp_die_add_ranges(call, 0, &ranges));
    *start = UINT64_MAX;
    SP_FOR_EACH (range, &ranges)
        *start = SP_MIN(*start, range->start);
    return NULL;
}

/* The members of a parameter pack share one name. */
static bool has_name(const sp_planned_fields *fields, size_t first, const char *name)
{
    for (size_t i = first; i < fields->count; i++)
        if (strcmp(fields->items[i].field.name, name) == 0)
            return true;
    return false;
}

struct sp_error *sp_plan_parameters(const struct sp_code_point *point,
                                    const struct sp_die *function, uint32_t level,
                                    sp_planned_fields *fields)
{
    struct sp_die abstract;
    struct parameter_list declared, concrete;
    SP_TRY(find_abstract(function, &abstract));
    list_parameters(&abstract, &declared);
    list_parameters(function, &concrete);
    bool is_inlined = function->tag == DW_TAG_inlined_subroutine, uses_entry = false;
    uint64_t start = point->subprogram->entry;
    if (is_inlined)
        SP_TRY(find_inlined_start(function, &start));
    else
        SP_TRY(check_entry(point, &concrete, &uses_entry));

    size_t first = fields->count;
    for (size_t i = 0; i < declared.count; i++) {
        struct sp_die declaration, parameter;
        if (!sp_die_read(declared.unit, declared.offsets[i], &declaration) ||
            !sp_die_string(&declaration, SP_DIE_NAME))
            continue;
        /* What the compiler adds, apart from `this`, is often not passed at all. */
        if (i > 0 && sp_die_number(&declaration, SP_DIE_ARTIFICIAL))
            continue;
        struct sp_argument_fields parts;
        SP_TRY(sp_fields_of(&declaration, sp_die_string(&declaration, SP_DIE_NAME), point->arena,
                            &parts));
        struct sp_whereabouts where = {
            .function_start = start, .is_inlined = is_inlined, .uses_entry = uses_entry};
        bool is_described;
        SP_TRY(find_concrete(&concrete, &declaration, &parameter, &is_described));
        if (is_described && parts.count)
            SP_TRY(sp_find_whereabouts(point, &parameter, &where));

        for (size_t j = 0; j < parts.count; j++) {
            struct sp_planned_field planned = {.field = parts.items[j],
                                               .level = level,
                                               .position = (uint32_t)(fields->count - first)};
            if (has_name(fields, first, planned.field.name))
                continue;
            SP_TRY(sp_plan_field(point, &where, &planned));
            SP_TRY(sp_vector_push(fields, planned));
        }
    }
    return NULL;
}
