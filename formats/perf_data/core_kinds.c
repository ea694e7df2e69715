#include "formats/perf_data/core_kinds.h"

#include "formats/base/text.h"

/* The type of the PMU is above the generic event's number. */
enum {
    PMU_SHIFT = 32
};

static bool is_generic(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

static uint32_t pmu_of(const struct perf_event_attr *attr)
{
    return is_generic(attr) ? (uint32_t)(attr->config >> PMU_SHIFT) : attr->type;
}

/* What follows "PMU/" in the name, if that is the PMU of a kind of core; else NULL. */
static const char *after_core_pmu(const struct sp_perf_event *event)
{
    static const char *const prefixes[] = {"cpu_", "armv8_", "armv9_", "apple_"};
    const char *slash = event->name ? strchr(event->name, '/') : NULL;
    for (size_t i = 0; slash && i < SP_COUNT_OF(prefixes); i++) {
        if (sp_starts_with(event->name, prefixes[i]))
            return slash + 1;
    }
    return NULL;
}

static bool is_for_one_kind(const struct sp_perf_event *event)
{
    if (is_generic(&event->attr))
        return pmu_of(&event->attr) != 0;
    return after_core_pmu(event);
}

/* Precision is left aside: each kind of core gets the most that it has. */
static bool count_the_same(const struct sp_perf_event *first, const struct sp_perf_event *second)
{
    const struct perf_event_attr *a = &first->attr, *b = &second->attr;
    if (a->exclude_user != b->exclude_user || a->exclude_kernel != b->exclude_kernel)
        return false;
    if (is_generic(a) && is_generic(b))
        return a->type == b->type && (uint32_t)a->config == (uint32_t)b->config;
    /* An event of the vendor's has another code on each kind, so only the name tells. */
    const char *first_name = after_core_pmu(first), *second_name = after_core_pmu(second);
    if (!first_name || !second_name)
        return false;
    size_t length = strcspn(first_name, "/:");
    return length == strcspn(second_name, "/:") && strncmp(first_name, second_name, length) == 0;
}

static bool has_part_on(const struct sp_perf_file *file, uint32_t joined, uint32_t pmu)
{
    SP_FOR_EACH (event, &file->events) {
        if (event->layout.event == joined && pmu_of(&event->attr) == pmu)
            return true;
    }
    return false;
}

/* cpu_core/cycles/u becomes cycles:u, as perf names it on any other CPU. */
static struct sp_error *drop_pmu_from_name(struct sp_perf_file *file, struct sp_perf_event *event)
{
    const char *rest = after_core_pmu(event);
    if (!rest)
        return NULL;
    char *name = sp_arena_copy(&file->arena, rest, strlen(rest));
    SP_TRY_ALLOC(name);
    char *slash = strchr(name, '/');
    if (slash)
        *slash = slash[1] ? ':' : '\0';
    event->name = name;
    return NULL;
}

struct sp_error *sp_perf_join_core_kinds(struct sp_perf_file *file)
{
    struct sp_perf_event *events = file->events.items;
    for (uint32_t first = 0; first < file->events.count; first++) {
        if (events[first].layout.event != first || !is_for_one_kind(&events[first]))
            continue;
        for (uint32_t other = first + 1; other < file->events.count; other++) {
            struct sp_perf_event *part = &events[other];
            if (part->layout.event == other && is_for_one_kind(part) &&
                count_the_same(&events[first], part) &&
                !has_part_on(file, first, pmu_of(&part->attr))) {
                part->layout.event = first;
                events[first].has_parts = true;
            }
        }
        if (events[first].has_parts)
            SP_TRY(drop_pmu_from_name(file, &events[first]));
        else
            events[first].on_one_kind_of_core = true;
    }
    return NULL;
}
