/* The array argument_values. */
#include <inttypes.h>

#include "formats/export/json/views.h"

static const char *const kind_names[] = {"integer", "boolean", "enum", "pointer"};
static const char *const moment_names[] = {NULL, "call", "sample"};

/* As in the view, which gives text for what SQLite's integers cannot hold. */
static void append_value(struct sp_buffer *out, const struct sp_profile_argument *argument)
{
    if (argument->moment == SP_ARGUMENT_UNKNOWN || argument->enumerator)
        sp_append_json_string(out, argument->enumerator);
    else if (!argument->is_signed && argument->bits > INT64_MAX)
        sp_buffer_printf(out, "\"%" PRIu64 "\"", argument->bits);
    else
        sp_buffer_printf(out, "%" PRId64, (int64_t)argument->bits);
}

static struct sp_error *put_argument(void *context, const struct sp_profile_argument *argument)
{
    struct sp_json_export *json = context;
    SP_TRY(sp_json_next_row(json));
    sp_append_json(json->out, "{ss,ss,ss,ss,ss?}", "function",
                   json->profile->functions.items[argument->function_id].name, "name",
                   argument->name, "type", argument->type, "kind", kind_names[argument->kind],
                   "moment", moment_names[argument->moment]);
    sp_append_member(json->out, "sample_id", argument->sample_id);
    sp_append_member(json->out, "depth", argument->depth);
    sp_append_member(json->out, "function_id", argument->function_id);
    sp_buffer_text(json->out, ",\"value\":");
    append_value(json->out, argument);
    return NULL;
}

struct sp_error *sp_json_argument_values(struct sp_json_export *json)
{
    return json->profile->for_each_argument(json->profile, put_argument, json);
}
