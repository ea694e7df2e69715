#include "analyze/ingest/argument_rows.h"

#include "formats/base/interner.h"

void sp_argument_rows_free(struct sp_argument_rows *rows)
{
    sp_map_free(&rows->stored_parameters);
    sp_map_free(&rows->parameter_ids);
}

/* The id is made of the row's contents, so an append need not read the earlier rows. */
static struct sp_error *store_parameter(struct sp_argument_rows *rows,
                                        const struct sp_argument_field *field, int64_t *id)
{
    const struct sp_map_entry *known = sp_map_find(&rows->parameter_ids, (uintptr_t)field);
    if (known) {
        *id = (int64_t)known->value;
        return NULL;
    }
    const uint64_t parts[] = {sp_hash(field->name, strlen(field->name)),
                              sp_hash(field->type, strlen(field->type)), field->kind,
                              field->is_signed};
    *id = (int64_t)(sp_hash(parts, sizeof parts) >> 1);
    SP_TRY(sp_map_set(&rows->parameter_ids, (uintptr_t)field, (uint64_t)*id));
    if (sp_map_find(&rows->stored_parameters, (uint64_t)*id))
        return NULL;
    SP_TRY(sp_map_set(&rows->stored_parameters, (uint64_t)*id, 1));
    const struct sp_parameter_row row = {*id, field->name, field->type, field->kind,
                                         field->is_signed};
    return sp_store_add(rows->store, &row);
}

struct sp_error *sp_store_arguments(struct sp_argument_rows *rows, int64_t sample_id,
                                    struct sp_argument_span arguments)
{
    for (size_t i = 0; i < arguments.count; i++) {
        const struct sp_argument *argument = &arguments.items[i];
        const struct sp_argument_field *field = &argument->planned->field;
        struct sp_argument_row row = {.sample_id = sample_id,
                                      .depth = argument->depth,
                                      .position = argument->planned->position,
                                      .moment = argument->moment,
                                      .bits = (int64_t)argument->value};
        if (argument->moment != SP_ARGUMENT_UNKNOWN)
            row.enumerator = sp_field_enumerator(field, argument->value);
        SP_TRY(store_parameter(rows, field, &row.parameter_id));
        SP_TRY(sp_store_add(rows->store, &row));
    }
    return NULL;
}
