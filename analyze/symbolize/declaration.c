#include "analyze/symbolize/declaration.h"

#include "analyze/dwarf/lines.h"

enum {
    LONGEST_CHAIN = 16
};

/* The first entry to state something is the nearest to the definition. */
static struct sp_error *gather(struct sp_declaration *declaration)
{
    const struct sp_die *die = &declaration->root;
    if (die->has_children)
        declaration->with_parameters = *die;
    if (!declaration->name)
        declaration->name = sp_die_string(die, SP_DIE_NAME);
    if (!declaration->linkage_name)
        declaration->linkage_name = sp_die_string(die, SP_DIE_LINKAGE_NAME);
    if (!declaration->line) {
        declaration->line = (uint32_t)sp_die_number(die, SP_DIE_DECL_LINE);
        declaration->column = (uint32_t)sp_die_number(die, SP_DIE_DECL_COLUMN);
    }
    declaration->is_external |= sp_die_number(die, SP_DIE_EXTERNAL) != 0;
    if (declaration->file || !sp_die_has(die, SP_DIE_DECL_FILE))
        return NULL;
    return sp_unit_file(die->unit, sp_die_number(die, SP_DIE_DECL_FILE), &declaration->file);
}

struct sp_error *sp_declaration_read(const struct sp_die *die, struct sp_declaration *declaration)
{
    *declaration = (struct sp_declaration){.root = *die, .with_parameters = *die};
    bool more = true;
    for (int i = 0; more && i < LONGEST_CHAIN; i++) {
        SP_TRY(gather(declaration));
        SP_TRY(sp_die_follow(&declaration->root, SP_DIE_ORIGIN, &declaration->root, &more));
    }
    return NULL;
}

struct scope {
    uint64_t offset;
    uint32_t depth;
    uint32_t parent; /* its index plus 1, or 0 */
};

typedef SP_VECTOR(struct scope) scope_list;

void sp_scopes_free(struct sp_scopes *scopes)
{
    SP_MAP_FOR_EACH (entry, &scopes->by_unit) {
        scope_list *list = entry->pointer;
        if (list)
            sp_vector_free(list);
        free(list);
    }
    sp_map_free(&scopes->by_unit);
}

static struct sp_error *list_scopes(struct sp_unit *unit, scope_list *list)
{
    struct sp_die die;
    if (!sp_die_read(unit, unit->root_offset, &die))
        return NULL;
    for (struct sp_die_walk walk = sp_die_walk_below(&die);
         sp_die_walk_next(&walk, SP_DIE_SCOPE, &die);) {
        uint32_t parent = (uint32_t)list->count;
        while (parent && list->items[parent - 1].depth >= walk.least_depth)
            parent = list->items[parent - 1].parent;
        SP_TRY(sp_vector_push(list, (struct scope){die.offset, (uint32_t)walk.depth, parent}));
    }
    return NULL;
}

static int compare_offsets(const void *a, const void *b)
{
    return SP_COMPARE(((const struct scope *)a)->offset, ((const struct scope *)b)->offset);
}

struct sp_error *sp_scopes_parent(struct sp_scopes *scopes, const struct sp_die *die,
                                  struct sp_die *parent, bool *found)
{
    struct sp_map_entry *entry = sp_map_insert(&scopes->by_unit, (uintptr_t)die->unit);
    SP_TRY_ALLOC(entry);
    if (!entry->pointer) {
        SP_TRY_ALLOC(entry->pointer = calloc(1, sizeof(scope_list)));
        SP_TRY(list_scopes(die->unit, entry->pointer));
    }
    const scope_list *list = entry->pointer;
    const struct scope key = {.offset = die->offset};
    const struct scope *own =
        list->count ? bsearch(&key, list->items, list->count, sizeof key, compare_offsets) : NULL;
    *found =
        own && own->parent && sp_die_read(die->unit, list->items[own->parent - 1].offset, parent);
    return NULL;
}
