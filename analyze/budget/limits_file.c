#include "analyze/budget/limits_file.h"

#include <errno.h>
#include <math.h>

#include "analyze/query/row.h"
#include "formats/base/file.h"
#include "formats/base/staged_file.h"
#include "formats/base/text.h"

enum {
    LARGEST_FILE = 1 << 20,
    MOST_LIMITS = 1000,
};

#define COMMENT_KEY "comment"

/* Any other measure is the weight of the event of its name. */
static const struct {
    const char *name;
    enum sp_budget_sum sum;
} heap_measures[] = {
    {"allocated_bytes", SP_BUDGET_WEIGHT},
    {"allocations", SP_BUDGET_ALLOCATIONS},
    {"peak_bytes", SP_BUDGET_PEAK},
};

struct sp_error *sp_budget_read(struct sp_budget *budget, const char *path, bool may_be_absent)
{
    SP_AUTO_BUFFER struct sp_buffer content = {0};
    SP_AUTO(sp_error_destroy) struct sp_error *error = sp_read_file(path, LARGEST_FILE, &content);
    if (error && !(may_be_absent && error->errnum == ENOENT))
        return SP_TAKE(error);
    if (may_be_absent && !content.size) {
        SP_TRY_ALLOC(budget->document = json_object());
        return NULL;
    }
    const char *text = sp_buffer_string(&content);
    SP_TRY_ALLOC(text);
    if (strlen(text) != content.size)
        return sp_error_bad_data("%s is not a file of limits, which is JSON saved as UTF-8", path);
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (sp_starts_with(text, byte_order_mark))
        text += strlen(byte_order_mark);
    json_error_t problem;
    budget->document = json_loads(text, JSON_REJECT_DUPLICATES, &problem);
    if (!budget->document)
        return sp_error_bad_data("%s:%d:%d: bad JSON: %s", path, problem.line, problem.column,
                                 problem.text);
    return NULL;
}

static struct sp_error *read_amount(const json_t *value, int64_t *amount)
{
    double number = json_number_value(value);
    if (!json_is_number(value) || number < 0 || number > (double)SP_LARGEST_QUANTITY ||
        number != floor(number))
        return sp_error_bad_data("a limit is a whole number from 0 to 2^61, without quotes or a "
                                 "unit, such as 5000000 or 5e6");
    *amount = json_is_integer(value) ? json_integer_value(value) : (int64_t)number;
    return NULL;
}

/* `limit` has only its part so far. */
static struct sp_error *add_limit(struct sp_budget *budget, struct sp_budget_limit limit,
                                  const char *measure)
{
    if (budget->limits.count == MOST_LIMITS)
        return sp_error_bad_data("a budget has at most %d limits", MOST_LIMITS);
    limit.measure = measure;
    limit.event = measure;
    for (size_t i = 0; i < SP_COUNT_OF(heap_measures); i++) {
        if (strcmp(measure, heap_measures[i].name) == 0) {
            limit.event = "heap";
            limit.sum = heap_measures[i].sum;
        }
    }
    SP_TRY(sp_error_context(read_amount(json_object_get(limit.object, measure), &limit.most),
                            "\"%s\"", measure));
    return sp_vector_push(&budget->limits, limit);
}

static struct sp_error *set_amount(json_t *object, const char *measure, int64_t amount)
{
    SP_TRY_ALLOC(json_object_set_new(object, measure, json_integer(amount)) == 0);
    return NULL;
}

/* Times are left out, as they depend on the machine. */
static struct sp_error *add_counted_measures(json_t *object, const struct sp_profile *model)
{
    SP_FOR_EACH (event, &model->events) {
        if (!event->selected)
            continue;
        if (strcmp(event->name, "heap") == 0) {
            for (size_t i = 0; i < SP_COUNT_OF(heap_measures); i++)
                SP_TRY(set_amount(object, heap_measures[i].name, 0));
        } else if (event->unit == SP_PROFILE_COUNT) {
            SP_TRY(set_amount(object, event->name, 0));
        }
    }
    return NULL;
}

static bool is_comment(const char *key, const json_t *value)
{
    return strcmp(key, COMMENT_KEY) == 0 && json_is_string(value);
}

static bool has_entries(const json_t *object)
{
    size_t comments = is_comment(COMMENT_KEY, json_object_get(object, COMMENT_KEY)) ? 1 : 0;
    return json_object_size(object) > comments;
}

static struct sp_error *fill_in(json_t *object, const struct sp_profile *model)
{
    if (!model)
        return sp_error_bad_data("it has no limits; --write fills them in");
    SP_TRY(add_counted_measures(object, model));
    if (!has_entries(object))
        return sp_error_new("the profile counts nothing to set a limit on; record instructions, "
                            "or allocations with --heap=1");
    return NULL;
}

static struct sp_error *list_part(struct sp_budget *budget, struct sp_budget_limit part,
                                  const struct sp_profile *model)
{
    if (!json_is_object(part.object))
        return sp_error_bad_data("it must be an object, such as {\"allocations\": 100}");
    if (!has_entries(part.object))
        SP_TRY(fill_in(part.object, model));
    const char *key;
    json_t *value;
    json_object_foreach (part.object, key, value) {
        if (!is_comment(key, value))
            SP_TRY(add_limit(budget, part, key));
    }
    return NULL;
}

static struct sp_error *list_named_parts(struct sp_budget *budget, enum sp_budget_part kind,
                                         json_t *parts, const struct sp_profile *model)
{
    if (!json_is_object(parts))
        return sp_error_bad_data("it must be an object, such as {\"parse\": {\"allocations\": 9}}");
    const char *name;
    json_t *object;
    json_object_foreach (parts, name, object) {
        const struct sp_budget_limit part = {.object = object, .part = kind, .name = name};
        if (!is_comment(name, object))
            SP_TRY(sp_error_context(list_part(budget, part, model), "\"%s\"", name));
    }
    return NULL;
}

static struct sp_error *list_section(struct sp_budget *budget, const char *key, json_t *value,
                                     const struct sp_profile *model)
{
    if (strcmp(key, "total") == 0)
        return list_part(budget, (struct sp_budget_limit){.object = value}, model);
    if (strcmp(key, "functions") == 0)
        return list_named_parts(budget, SP_BUDGET_FUNCTION, value, model);
    if (strcmp(key, "regions") == 0)
        return list_named_parts(budget, SP_BUDGET_REGION, value, model);
    return sp_error_bad_data("the keys of a budget are total, functions, regions and " COMMENT_KEY);
}

struct sp_error *sp_budget_list_limits(struct sp_budget *budget, const struct sp_profile *model)
{
    if (!json_is_object(budget->document))
        return sp_error_bad_data(
            "a budget is an object, such as {\"total\": {\"allocations\": 9}}");
    if (model && !has_entries(budget->document))
        SP_TRY_ALLOC(json_object_set_new(budget->document, "total", json_object()) == 0);
    const char *key;
    json_t *value;
    json_object_foreach (budget->document, key, value) {
        if (!is_comment(key, value))
            SP_TRY(sp_error_context(list_section(budget, key, value, model), "\"%s\"", key));
    }
    if (!budget->limits.count)
        return sp_error_bad_data("it has no limits, so it would let anything pass");
    return NULL;
}

void sp_budget_renew(struct sp_budget *budget, double headroom_percent)
{
    SP_FOR_EACH (limit, &budget->limits) {
        double room = ceil((double)limit->measured * headroom_percent / 100);
        int64_t left = SP_LARGEST_QUANTITY - limit->measured;
        limit->most = limit->measured + (room < (double)left ? (int64_t)room : left);
    }
}

struct sp_error *sp_budget_write(const struct sp_budget *budget, const char *path)
{
    SP_FOR_EACH (limit, &budget->limits)
        SP_TRY(set_amount(limit->object, limit->measure, limit->most));
    SP_AUTO_FREE char *text = json_dumps(budget->document, JSON_INDENT(2));
    SP_TRY_ALLOC(text);
    SP_AUTO(sp_staged_file_destroy) struct sp_staged_file *file = NULL;
    SP_TRY(sp_staged_file_create(path, 0666, &file));
    SP_TRY(sp_write_all(file->fd, text, strlen(text), path));
    SP_TRY(sp_write_all(file->fd, "\n", 1, path));
    return sp_staged_file_publish(file, false);
}
