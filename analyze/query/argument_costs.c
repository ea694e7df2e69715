#include "analyze/query/argument_costs.h"

#include "analyze/query/row.h"

/* The frame of a function that counts for a sample. */
struct counted_frame {
    int64_t sample_id, depth;
};

struct summing {
    const struct sp_database *database;
    struct sp_argument_costs *costs;
    struct sp_map weights; /* of the selected samples */
    struct sp_interner keys;
    SP_VECTOR(struct counted_frame) counted; /* by function */
};

struct argument_key {
    int64_t function_id, parameter_id;
};

void sp_argument_costs_free(struct sp_argument_costs *costs)
{
    SP_FOR_EACH (argument, &costs->arguments) {
        sp_vector_free(&argument->values);
        sp_map_free(&argument->index_by_bits);
    }
    sp_vector_free(&costs->arguments);
    sp_interner_free(&costs->texts);
}

static struct sp_error *note_sample(void *context, const struct sp_profile_sample *sample)
{
    struct summing *summing = context;
    return sp_map_set(&summing->weights, (uint64_t)sample->id, (uint64_t)sample->weight);
}

/* The row is at the columns that describe the parameter. */
static struct sp_error *find_argument(struct summing *summing, struct argument_key key,
                                      struct sp_checked_row *row, struct sp_argument_cost **found)
{
    struct sp_argument_costs *costs = summing->costs;
    uint32_t number;
    SP_TRY(sp_intern(&summing->keys, &key, sizeof key, &number));
    if (number == costs->arguments.count) {
        struct sp_argument_cost argument = {.function_id = (uint32_t)key.function_id,
                                            .order = number};
        argument.name = sp_row_text(row);
        argument.type = sp_row_text(row);
        argument.is_signed = sp_row_flag(row);
        const char *kind = sp_row_text(row);
        argument.is_pointer = strcmp(kind, "pointer") == 0;
        argument.is_boolean = strcmp(kind, "boolean") == 0;
        argument.is_enum = strcmp(kind, "enum") == 0;
        SP_TRY(sp_vector_push(&costs->arguments, argument));
    }
    *found = &costs->arguments.items[number];
    return NULL;
}

static struct sp_error *find_value(struct sp_argument_cost *argument, struct sp_value_cost value,
                                   struct sp_value_cost **found)
{
    struct sp_map_entry *entry = sp_map_insert(&argument->index_by_bits, value.bits);
    SP_TRY_ALLOC(entry);
    if (!entry->value) {
        SP_TRY(sp_vector_push(&argument->values, value));
        entry->value = argument->values.count;
    }
    *found = &argument->values.items[entry->value - 1];
    return NULL;
}

static struct sp_error *add_row(void *context, sqlite3_stmt *statement)
{
    struct summing *summing = context;
    struct sp_checked_row row = {.statement = statement, .texts = &summing->costs->texts};
    struct counted_frame frame;
    frame.sample_id = sp_row_amount(&row);
    frame.depth = sp_row_amount(&row);
    const struct sp_map_entry *selected = sp_map_find(&summing->weights, (uint64_t)frame.sample_id);
    if (!selected)
        return NULL;
    struct argument_key key;
    key.function_id = sp_row_id(&row, summing->counted.count);
    struct counted_frame *counted = &summing->counted.items[key.function_id];
    if (counted->sample_id != frame.sample_id)
        *counted = frame;
    if (counted->depth != frame.depth)
        return NULL;

    /* These two use all 64 bits. */
    key.parameter_id = sqlite3_column_int64(statement, row.column++);
    struct sp_value_cost value = {.bits = (uint64_t)sqlite3_column_int64(statement, row.column++)};
    value.enumerator = sp_row_optional_text(&row);
    const char *moment = sp_row_optional_text(&row);
    struct sp_argument_cost *argument;
    SP_TRY(find_argument(summing, key, &row, &argument));
    if (row.no_memory)
        return sp_error_no_memory();
    if (row.damaged)
        return sp_database_damaged(summing->database, "argument_values");

    struct sp_value_cost *cost = &argument->unknown;
    if (moment)
        SP_TRY(find_value(argument, value, &cost));
    int64_t weight = (int64_t)selected->value;
    argument->weight += weight;
    cost->weight += weight;
    cost->samples++;
    if (moment && strcmp(moment, "call") == 0)
        cost->weight_at_call += weight;
    return NULL;
}

static void free_summing(struct summing *summing)
{
    sp_map_free(&summing->weights);
    sp_interner_free(&summing->keys);
    sp_vector_free(&summing->counted);
}

struct sp_error *sp_read_argument_costs(const struct sp_database *database,
                                        const struct sp_profile *profile,
                                        struct sp_argument_costs *costs)
{
    __attribute__((cleanup(free_summing))) struct summing summing = {.database = database,
                                                                     .costs = costs};
    SP_TRY(sp_vector_resize(&summing.counted, profile->functions.count));
    SP_TRY(profile->for_each_sample(profile, SP_ORDER_STORED, note_sample, &summing));
    return sp_database_each_row(database,
                                "SELECT sample_id, depth, function_id, parameter_id, bits, "
                                "enumerator, moment, name, type, is_signed, kind "
                                "FROM _described_arguments ORDER BY sample_id, depth, position",
                                add_row, &summing);
}
