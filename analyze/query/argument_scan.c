#include "analyze/query/argument_scan.h"

#include "analyze/query/row.h"
#include "formats/base/map.h"

struct argument_scan {
    const struct sp_database *database;
    const struct sp_profile *profile;
    struct sp_interner *texts;
    sp_argument_visitor *visit;
    void *context;
    struct sp_map weights; /* of the selected samples */
};

static struct sp_error *note_sample(void *context, const struct sp_profile_sample *sample)
{
    struct argument_scan *scan = context;
    return sp_map_set(&scan->weights, (uint64_t)sample->id, (uint64_t)sample->weight);
}

static struct sp_error *read_argument(void *context, sqlite3_stmt *statement)
{
    struct argument_scan *scan = context;
    struct sp_checked_row row = {.statement = statement, .texts = scan->texts};
    struct sp_profile_argument argument = {.sample_id = sp_row_amount(&row)};
    const struct sp_map_entry *selected = sp_map_find(&scan->weights, (uint64_t)argument.sample_id);
    if (!selected)
        return NULL;
    argument.weight = (int64_t)selected->value;
    argument.depth = sp_row_amount(&row);
    argument.function_id = sp_row_id(&row, scan->profile->functions.count);
    argument.name = sp_row_text(&row);
    argument.type = sp_row_text(&row);
    argument.kind = sp_row_reference(&row, SP_SCALAR_POINTER + 1);
    argument.is_signed = sp_row_flag(&row);
    argument.moment = sp_row_reference(&row, SP_ARGUMENT_AT_SAMPLE + 1);
    argument.enumerator = sp_row_optional_text(&row);
    /* It may use all 64 bits, which no checked number does. */
    argument.bits = (uint64_t)sqlite3_column_int64(statement, row.column);
    if (row.no_memory)
        return sp_error_no_memory();
    if (row.damaged)
        return sp_database_damaged(scan->database, "argument_values");
    return scan->visit(scan->context, &argument);
}

struct sp_error *sp_scan_arguments(const struct sp_database *database,
                                   const struct sp_profile *profile, struct sp_interner *texts,
                                   sp_argument_visitor *visit, void *context)
{
    int64_t has_any;
    SP_TRY(sp_database_integer(database, "SELECT EXISTS (SELECT * FROM _arguments)", &has_any));
    if (!has_any)
        return NULL;
    struct argument_scan scan = {database, profile, texts, visit, context, {0}};
    struct sp_error *error = profile->for_each_sample(profile, SP_ORDER_STORED, note_sample, &scan);
    if (!error)
        error =
            sp_database_each_row(database,
                                 "SELECT sample_id, depth, function_id, name, type, kind, "
                                 "is_signed, moment, enumerator, bits FROM _described_arguments "
                                 "ORDER BY sample_id, depth, position",
                                 read_argument, &scan);
    sp_map_free(&scan.weights);
    return error;
}
