#include "analyze/symbolize/instance.h"

#include "formats/base/interner.h"

/* Entries may refer to each other in a circle. */
enum {
    MOST_DEPTH = 32,
    MOST_STEPS = 1 << 14,
};

struct marker {
    struct sp_scopes *scopes;
    uint64_t mark;
    unsigned steps;
};

static struct sp_error *mark_with_scopes(struct marker *marker, const struct sp_declaration *named,
                                         bool in_argument, unsigned depth);

static bool is_class(const struct sp_die *die)
{
    return die->tag == DW_TAG_structure_type || die->tag == DW_TAG_class_type ||
           die->tag == DW_TAG_union_type;
}

/* Looks through pointers, references and qualifiers. */
static struct sp_error *mark_argument(struct marker *marker, struct sp_die type, unsigned depth)
{
    for (bool found = true; !is_class(&type); depth++) {
        SP_TRY(sp_die_follow(&type, SP_DIE_TYPE, &type, &found));
        if (!found || depth > MOST_DEPTH)
            return NULL;
    }
    struct sp_declaration named;
    SP_TRY(sp_declaration_read(&type, &named));
    return mark_with_scopes(marker, &named, true, depth);
}

static struct sp_error *mark_arguments(struct marker *marker, const struct sp_die *owner,
                                       unsigned depth)
{
    bool in_pack = false;
    struct sp_die child;
    for (struct sp_die_walk walk = sp_die_walk_below(owner);
         ++marker->steps <= MOST_STEPS && sp_die_walk_next(&walk, SP_DIE_ANY, &child);) {
        if (walk.depth == 1)
            in_pack = child.tag == DW_TAG_GNU_template_parameter_pack;
        if (walk.depth == 1 + (size_t)in_pack && child.tag == DW_TAG_template_type_parameter)
            SP_TRY(mark_argument(marker, child, depth));
    }
    return NULL;
}

static struct sp_error *mark_with_scopes(struct marker *marker, const struct sp_declaration *named,
                                         bool in_argument, unsigned depth)
{
    if (depth > MOST_DEPTH || ++marker->steps > MOST_STEPS)
        return NULL;
    if (named->name && (strstr(named->name, "<lambda") || strstr(named->name, "<unnamed"))) {
        SP_TRY(mark_arguments(marker, &named->root, depth + 1));
    } else if (!named->name && in_argument && is_class(&named->root)) {
        const uint64_t words[] = {marker->mark, named->line ? named->column : named->root.offset,
                                  named->line};
        marker->mark = sp_hash(words, sizeof words);
    }
    struct sp_die around;
    struct sp_declaration parent;
    bool nested;
    SP_TRY(sp_scopes_parent(marker->scopes, &named->root, &around, &nested));
    if (!nested || around.tag == DW_TAG_namespace)
        return NULL;
    SP_TRY(sp_declaration_read(&around, &parent));
    return mark_with_scopes(marker, &parent, in_argument, depth + 1);
}

struct sp_error *sp_mark_instance(struct sp_scopes *scopes, const struct sp_declaration *function,
                                  uint64_t *mark)
{
    struct marker marker = {scopes, *mark, 0};
    SP_TRY(mark_with_scopes(&marker, function, false, 0));
    *mark = marker.mark;
    return NULL;
}
