#include "analyze/symbolize/spelling.h"

#include "formats/base/text.h"

/* Entries may refer to each other in a circle. */
enum {
    MOST_DEPTH = 48,
    MOST_STEPS = 1024,
};

struct speller {
    struct sp_scopes *scopes;
    struct sp_buffer *text;
    unsigned steps;
};

static struct sp_error *spell_type_of(struct speller *speller, const struct sp_die *user,
                                      bool keeps_qualifiers, unsigned depth);
static struct sp_error *spell_parameters(struct speller *speller, const struct sp_die *function,
                                         unsigned depth);

static bool gives_up(struct speller *speller, unsigned depth)
{
    bool too_much = depth > MOST_DEPTH || ++speller->steps > MOST_STEPS;
    if (too_much)
        sp_buffer_byte(speller->text, '?');
    return too_much;
}

static bool is_call_operator(const struct sp_declaration *member)
{
    return member && member->name && sp_starts_with(member->name, "operator()");
}

static struct sp_error *spell_name(struct speller *speller, const struct sp_declaration *named,
                                   const struct sp_declaration *member, unsigned depth)
{
    if (gives_up(speller, depth))
        return NULL;
    struct sp_die around;
    bool nested;
    SP_TRY(sp_scopes_parent(speller->scopes, &named->root, &around, &nested));
    if (nested) {
        struct sp_declaration parent;
        SP_TRY(sp_declaration_read(&around, &parent));
        SP_TRY(spell_name(speller, &parent, named, depth + 1));
        sp_buffer_text(speller->text, "::");
    }
    if (named->name)
        sp_buffer_text(speller->text, named->name);
    else if (named->root.tag == DW_TAG_namespace)
        sp_buffer_text(speller->text, "(anonymous namespace)");
    else if (is_call_operator(member) || (nested && around.tag == DW_TAG_subprogram))
        sp_buffer_text(speller->text, "{lambda}");
    else
        sp_buffer_text(speller->text, "{unnamed type}");
    return NULL;
}

static const char *base_type_name(const char *name)
{
    static const char *const spellings[][2] = {
        {"short int", "short"},
        {"long int", "long"},
        {"long long int", "long long"},
        {"short unsigned int", "unsigned short"},
        {"long unsigned int", "unsigned long"},
        {"long long unsigned int", "unsigned long long"},
    };
    for (size_t i = 0; name && i < SP_COUNT_OF(spellings); i++)
        if (strcmp(name, spellings[i][0]) == 0)
            return spellings[i][1];
    return name ? name : "?";
}

/* A typedef is seen through, unless it gives a type its only name. */
static struct sp_error *spell_typedef(struct speller *speller, const struct sp_die *type,
                                      bool keeps_qualifiers, unsigned depth)
{
    struct sp_die target;
    bool found;
    SP_TRY(sp_die_follow(type, SP_DIE_TYPE, &target, &found));
    if (found && !sp_die_has(&target, SP_DIE_NAME) &&
        (target.tag == DW_TAG_structure_type || target.tag == DW_TAG_union_type ||
         target.tag == DW_TAG_enumeration_type)) {
        sp_buffer_text(speller->text, base_type_name(sp_die_string(type, SP_DIE_NAME)));
        return NULL;
    }
    return spell_type_of(speller, type, keeps_qualifiers, depth);
}

static struct sp_error *spell_pointer(struct speller *speller, const struct sp_die *type,
                                      const char *sign, unsigned depth)
{
    struct sp_die target;
    bool found;
    SP_TRY(sp_die_follow(type, SP_DIE_TYPE, &target, &found));
    bool to_function = found && target.tag == DW_TAG_subroutine_type;
    SP_TRY(spell_type_of(speller, to_function ? &target : type, true, depth));
    sp_buffer_printf(speller->text, to_function ? " (%s)" : "%s", sign);
    return to_function ? spell_parameters(speller, &target, depth) : NULL;
}

static struct sp_error *spell_type_of(struct speller *speller, const struct sp_die *user,
                                      bool keeps_qualifiers, unsigned depth)
{
    struct sp_declaration named;
    struct sp_die type;
    bool found;
    if (gives_up(speller, ++depth))
        return NULL;
    SP_TRY(sp_die_follow(user, SP_DIE_TYPE, &type, &found));
    if (!found) {
        sp_buffer_text(speller->text, sp_die_has(user, SP_DIE_TYPE) ? "?" : "void");
        return NULL;
    }
    switch (type.tag) {
    case DW_TAG_base_type:
    case DW_TAG_unspecified_type:
        sp_buffer_text(speller->text, base_type_name(sp_die_string(&type, SP_DIE_NAME)));
        return NULL;
    case DW_TAG_typedef:
        return spell_typedef(speller, &type, keeps_qualifiers, depth);
    case DW_TAG_const_type:
    case DW_TAG_volatile_type:
    case DW_TAG_restrict_type:
        SP_TRY(spell_type_of(speller, &type, keeps_qualifiers, depth));
        if (keeps_qualifiers && type.tag != DW_TAG_restrict_type)
            sp_buffer_text(speller->text, type.tag == DW_TAG_const_type ? " const" : " volatile");
        return NULL;
    case DW_TAG_pointer_type:
        return spell_pointer(speller, &type, "*", depth);
    case DW_TAG_reference_type:
        return spell_pointer(speller, &type, "&", depth);
    case DW_TAG_rvalue_reference_type:
        return spell_pointer(speller, &type, "&&", depth);
    case DW_TAG_ptr_to_member_type:
        return spell_pointer(speller, &type, "::*", depth);
    case DW_TAG_array_type:
        return spell_pointer(speller, &type, " []", depth);
    case DW_TAG_subroutine_type:
        SP_TRY(spell_type_of(speller, &type, true, depth));
        sp_buffer_byte(speller->text, ' ');
        return spell_parameters(speller, &type, depth);
    default:
        SP_TRY(sp_declaration_read(&type, &named));
        return spell_name(speller, &named, NULL, depth);
    }
}

/* `this` is a pointer, itself maybe const, to a class that is const in a const member. */
static struct sp_error *points_to_const(const struct sp_die *parameter, bool *is_const)
{
    struct sp_die type;
    bool found;
    SP_TRY(sp_die_follow(parameter, SP_DIE_TYPE, &type, &found));
    if (found && type.tag == DW_TAG_const_type)
        SP_TRY(sp_die_follow(&type, SP_DIE_TYPE, &type, &found));
    if (found)
        SP_TRY(sp_die_follow(&type, SP_DIE_TYPE, &type, &found));
    *is_const |= found && type.tag == DW_TAG_const_type;
    return NULL;
}

static struct sp_error *spell_parameters(struct speller *speller, const struct sp_die *function,
                                         unsigned depth)
{
    const char *separator = "";
    bool is_const = false, in_pack = false;
    struct sp_die child;
    sp_buffer_byte(speller->text, '(');
    for (struct sp_die_walk walk = sp_die_walk_below(function);
         speller->steps <= MOST_STEPS && sp_die_walk_next(&walk, SP_DIE_ANY, &child);) {
        if (walk.depth == 1)
            in_pack = child.tag == DW_TAG_GNU_formal_parameter_pack;
        if (walk.depth > 1 + (size_t)in_pack ||
            (child.tag != DW_TAG_formal_parameter && child.tag != DW_TAG_unspecified_parameters))
            continue;
        if (sp_die_number(&child, SP_DIE_ARTIFICIAL)) {
            SP_TRY(points_to_const(&child, &is_const));
            continue;
        }
        sp_buffer_text(speller->text, separator);
        separator = ", ";
        if (child.tag == DW_TAG_unspecified_parameters)
            sp_buffer_text(speller->text, "...");
        else
            SP_TRY(spell_type_of(speller, &child, false, depth));
    }
    sp_buffer_text(speller->text, is_const ? ") const" : ")");
    return NULL;
}

struct sp_error *sp_spell_qualified(struct sp_scopes *scopes,
                                    const struct sp_declaration *declaration,
                                    struct sp_buffer *text)
{
    return spell_name(&(struct speller){scopes, text, 0}, declaration, NULL, 0);
}

struct sp_error *sp_spell_parameters(struct sp_scopes *scopes, const struct sp_die *function,
                                     struct sp_buffer *text)
{
    return spell_parameters(&(struct speller){scopes, text, 0}, function, 0);
}
