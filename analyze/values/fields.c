#include "analyze/values/fields.h"

#include "formats/base/buffer.h"

enum {
    /* Types may refer to each other in a circle. */
    MOST_STEPS = 256,
    MOST_POINTER_LEVELS = 8,
    MOST_ENUMERATORS = 4096,
};

struct flattener {
    struct sp_arena *arena;
    struct sp_argument_fields *fields;
    unsigned steps;
};

static bool is_alias(unsigned tag)
{
    return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
           tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type;
}

static bool is_pointer(unsigned tag)
{
    return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
           tag == DW_TAG_rvalue_reference_type;
}

/* The type of `user`, without its typedefs and qualifiers. `*is_const` is only ever set. */
static struct sp_error *find_type(const struct sp_die *user, struct sp_die *type, bool *is_const,
                                  bool *found)
{
    SP_TRY(sp_die_follow(user, SP_DIE_TYPE, type, found));
    for (unsigned steps = 0; *found && is_alias(type->tag); steps++) {
        if (type->tag == DW_TAG_const_type)
            *is_const = true;
        SP_TRY(sp_die_follow(type, SP_DIE_TYPE, type, found));
        if (steps == MOST_STEPS)
            *found = false;
    }
    return NULL;
}

/* As it was declared, so with its typedef's name, but without qualifiers. */
static struct sp_error *spell_type(const struct sp_die *user, unsigned levels,
                                   struct sp_buffer *text)
{
    struct sp_die type;
    bool found;
    SP_TRY(sp_die_follow(user, SP_DIE_TYPE, &type, &found));
    if (!found) {
        sp_buffer_text(text, "void");
    } else if (sp_die_string(&type, SP_DIE_NAME)) {
        sp_buffer_text(text, sp_die_string(&type, SP_DIE_NAME));
    } else if (levels < MOST_POINTER_LEVELS && (is_alias(type.tag) || is_pointer(type.tag))) {
        SP_TRY(spell_type(&type, levels + 1, text));
        if (is_pointer(type.tag))
            sp_buffer_byte(text, type.tag == DW_TAG_pointer_type ? '*' : '&');
    } else {
        sp_buffer_text(text, type.tag == DW_TAG_subroutine_type ? "{function}" : "{unnamed type}");
    }
    return NULL;
}

static uint64_t number_of(const struct sp_die *die, unsigned attribute)
{
    struct sp_dwarf_value value;
    return sp_die_attribute(die, attribute, &value) ? value.number : 0;
}

static bool is_signed_encoding(uint64_t encoding)
{
    return encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
}

static bool describe_base_type(const struct sp_die *type, struct sp_argument_field *field)
{
    uint64_t encoding = number_of(type, DW_AT_encoding);
    field->is_signed = is_signed_encoding(encoding);
    field->kind = encoding == DW_ATE_boolean ? SP_SCALAR_BOOLEAN : SP_SCALAR_INTEGER;
    return field->is_signed || encoding == DW_ATE_boolean || encoding == DW_ATE_unsigned ||
           encoding == DW_ATE_unsigned_char || encoding == DW_ATE_UTF;
}

static struct sp_error *describe_enum(const struct sp_die *type, struct sp_arena *arena,
                                      struct sp_argument_field *field)
{
    struct sp_die underlying, child;
    bool is_const, has_underlying;
    SP_TRY(find_type(type, &underlying, &is_const, &has_underlying));
    field->kind = SP_SCALAR_ENUM;
    field->is_signed =
        !has_underlying || is_signed_encoding(number_of(&underlying, DW_AT_encoding));

    SP_AUTO_VECTOR SP_VECTOR(struct sp_enumerator) all = {0};
    for (struct sp_die_walk walk = sp_die_walk_below(type);
         all.count < MOST_ENUMERATORS && sp_die_walk_next(&walk, SP_DIE_ANY, &child);) {
        const char *name = sp_die_string(&child, SP_DIE_NAME);
        if (walk.depth != 1 || child.tag != DW_TAG_enumerator || !name)
            continue;
        struct sp_enumerator one = {sp_field_extend(field, number_of(&child, DW_AT_const_value)),
                                    name};
        SP_TRY(sp_vector_push(&all, one));
    }
    field->enumerator_count = all.count;
    if (all.count)
        SP_TRY_ALLOC(field->enumerators =
                         sp_arena_copy(arena, all.items, all.count * sizeof *all.items));
    return NULL;
}

static struct sp_error *keep_text(struct sp_buffer *text, struct sp_arena *arena, const char **kept)
{
    SP_TRY(sp_buffer_check(text));
    SP_TRY_ALLOC(*kept = sp_arena_copy(arena, text->data, text->size));
    return NULL;
}

static struct sp_error *add_scalar(struct flattener *flattener, const struct sp_die *user,
                                   const struct sp_die *type, struct sp_argument_field field)
{
    uint64_t size = number_of(type, DW_AT_byte_size);
    if (!size && is_pointer(type->tag))
        size = type->unit->format.address_size;
    if (!size || size > sizeof(uint64_t) || flattener->fields->count == SP_MOST_FIELDS)
        return NULL;
    field.size = (uint32_t)size;
    if (is_pointer(type->tag))
        field.kind = SP_SCALAR_POINTER;
    else if (type->tag == DW_TAG_enumeration_type)
        SP_TRY(describe_enum(type, flattener->arena, &field));
    else if (type->tag != DW_TAG_base_type || !describe_base_type(type, &field))
        return NULL;
    /* A reference cannot be made to refer to something else. */
    if (type->tag == DW_TAG_reference_type || type->tag == DW_TAG_rvalue_reference_type)
        field.is_const = true;

    SP_AUTO_BUFFER struct sp_buffer spelled = {0};
    SP_TRY(spell_type(user, 0, &spelled));
    SP_TRY(keep_text(&spelled, flattener->arena, &field.type));
    flattener->fields->items[flattener->fields->count++] = field;
    return NULL;
}

/* False for a static member, a bit field and a virtual base. */
static bool find_member_offset(const struct sp_die *member, uint64_t *offset)
{
    struct sp_dwarf_value value;
    struct sp_bytes expression;
    if (sp_die_attribute(member, DW_AT_bit_size, &value) ||
        !sp_die_attribute(member, DW_AT_data_member_location, &value) ||
        sp_die_block(member, value, &expression))
        return false;
    *offset = value.number;
    return *offset < SP_LARGEST_STRUCT;
}

static struct sp_error *flatten(struct flattener *flattener, const struct sp_die *user,
                                struct sp_argument_field field);

static struct sp_error *add_members(struct flattener *flattener, const struct sp_die *type,
                                    struct sp_argument_field whole)
{
    struct sp_die member;
    if (number_of(type, DW_AT_byte_size) > SP_LARGEST_STRUCT)
        return NULL;
    for (struct sp_die_walk walk = sp_die_walk_below(type);
         flattener->steps < MOST_STEPS && sp_die_walk_next(&walk, SP_DIE_ANY, &member);) {
        uint64_t offset;
        if (walk.depth != 1 || (member.tag != DW_TAG_member && member.tag != DW_TAG_inheritance) ||
            !find_member_offset(&member, &offset))
            continue;
        /* A member of a const object can be mutable. */
        struct sp_argument_field part = {
            .name = whole.name, .offset = whole.offset + (uint32_t)offset, .is_member = true};
        if (sp_die_string(&member, SP_DIE_NAME)) {
            SP_AUTO_BUFFER struct sp_buffer name = {0};
            sp_buffer_printf(&name, "%s.%s", whole.name, sp_die_string(&member, SP_DIE_NAME));
            SP_TRY(keep_text(&name, flattener->arena, &part.name));
        }
        SP_TRY(flatten(flattener, &member, part));
    }
    return NULL;
}

/* `field` comes with its name and offset. */
static struct sp_error *flatten(struct flattener *flattener, const struct sp_die *user,
                                struct sp_argument_field field)
{
    struct sp_die type;
    bool found;
    flattener->steps++;
    SP_TRY(find_type(user, &type, &field.is_const, &found));
    if (!found)
        return NULL;
    if (type.tag == DW_TAG_structure_type || type.tag == DW_TAG_class_type)
        return add_members(flattener, &type, field);
    return add_scalar(flattener, user, &type, field);
}

struct sp_error *sp_fields_of(const struct sp_die *parameter, const char *name,
                              struct sp_arena *arena, struct sp_argument_fields *fields)
{
    fields->count = 0;
    struct flattener flattener = {.arena = arena, .fields = fields};
    return flatten(&flattener, parameter, (struct sp_argument_field){.name = name});
}

uint64_t sp_field_extend(const struct sp_argument_field *field, uint64_t bits)
{
    unsigned unused = 64 - 8 * field->size;
    if (field->is_signed)
        return (uint64_t)((int64_t)(bits << unused) >> unused);
    return bits << unused >> unused;
}

const char *sp_field_enumerator(const struct sp_argument_field *field, uint64_t value)
{
    for (size_t i = 0; i < field->enumerator_count; i++)
        if (field->enumerators[i].value == value)
            return field->enumerators[i].name;
    return NULL;
}
