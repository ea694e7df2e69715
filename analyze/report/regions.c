#include "analyze/report/overview.h"
#include "analyze/report/report.h"
#include "formats/base/interner.h"

/* Ends the walk up a damaged database's loop of parents. */
enum {
    MOST_NESTING = 4096
};

/* The calls of one name. */
struct group {
    const char *name;
    SP_VECTOR(int64_t) durations;
    int64_t total_ns;
    struct sp_stack_weight sampled;
    uint32_t last_charged; /* the region whose samples were added last */
    bool is_timed, lacks_weight;
};

struct grouping {
    const struct sp_profile *profile;
    SP_VECTOR(struct group) groups;
    uint32_t *group_of;              /* by region id */
    struct sp_stack_weight *weights; /* by region id */
};

static void free_grouping(struct grouping *grouping)
{
    SP_FOR_EACH (group, &grouping->groups)
        sp_vector_free(&group->durations);
    sp_vector_free(&grouping->groups);
    free(grouping->group_of);
    free(grouping->weights);
}

static struct sp_error *charge_sample(void *context, const struct sp_profile_sample *sample)
{
    struct sp_stack_weight *weight = &((struct grouping *)context)->weights[sample->region_id];
    weight->weight += sample->weight;
    weight->samples++;
    return NULL;
}

static struct sp_error *number_names(struct grouping *grouping)
{
    const struct sp_profile *profile = grouping->profile;
    SP_AUTO_INTERNER struct sp_interner names = {0};
    for (size_t id = 0; id < profile->regions.count; id++) {
        const char *name = profile->regions.items[id].name ?: "";
        SP_TRY(sp_intern_string(&names, name, &grouping->group_of[id]));
        if (grouping->group_of[id] == grouping->groups.count)
            SP_TRY(sp_vector_push(&grouping->groups, (struct group){.name = name}));
    }
    return NULL;
}

/* A name's time and samples count once, however often it is nested in itself. */
static struct sp_error *add_call(struct grouping *grouping, const struct sp_profile_region *region)
{
    const struct sp_profile_region *regions = grouping->profile->regions.items;
    struct group *own = &grouping->groups.items[grouping->group_of[region->id]];
    bool outermost = true;
    uint32_t id = region->id;
    for (size_t steps = 0; id && steps < MOST_NESTING; steps++, id = regions[id].parent_id) {
        struct group *group = &grouping->groups.items[grouping->group_of[id]];
        if (steps && group == own && regions[id].selected)
            outermost = false;
        if (group->last_charged == region->id)
            continue;
        group->last_charged = region->id;
        group->sampled.weight += grouping->weights[region->id].weight;
        group->sampled.samples += grouping->weights[region->id].samples;
    }
    if (!sp_run_has_sums(&grouping->profile->runs.items[region->run_id]))
        own->is_timed = true;
    else if (sp_doubt_of_region(grouping->profile, region))
        own->lacks_weight = true;
    int64_t duration;
    if (__builtin_sub_overflow(region->end_ns, region->start_ns, &duration) || duration < 0)
        duration = 0;
    if (outermost)
        own->total_ns = sp_saturating_sum(own->total_ns, duration);
    return sp_vector_push(&own->durations, duration);
}

static int compare_durations(const void *a, const void *b)
{
    return SP_COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static int compare_groups(const void *first, const void *second)
{
    const struct group *a = first, *b = second;
    if (b->total_ns != a->total_ns)
        return SP_COMPARE(b->total_ns, a->total_ns);
    if (!a->total_ns && b->sampled.weight != a->sampled.weight)
        return SP_COMPARE(b->sampled.weight, a->sampled.weight);
    return strcmp(a->name, b->name);
}

static struct sp_error *group_regions(struct grouping *grouping)
{
    const struct sp_profile *profile = grouping->profile;
    grouping->group_of = calloc(profile->regions.count, sizeof *grouping->group_of);
    SP_TRY_ALLOC(grouping->group_of);
    grouping->weights = calloc(profile->regions.count, sizeof *grouping->weights);
    SP_TRY_ALLOC(grouping->weights);
    SP_TRY(number_names(grouping));
    SP_TRY(profile->for_each_sample(profile, SP_ORDER_STORED, charge_sample, grouping));
    SP_FOR_EACH (region, &profile->regions)
        if (region->id && region->selected)
            SP_TRY(add_call(grouping, region));
    SP_FOR_EACH (group, &grouping->groups)
        sp_vector_sort(&group->durations, compare_durations);
    sp_vector_sort(&grouping->groups, compare_groups);
    return NULL;
}

/* By nearest rank, so it is a duration that did occur. */
static int64_t percentile(const struct group *group, size_t percent)
{
    size_t count = group->durations.count;
    if (count)
        return group->durations.items[(count * percent + 99) / 100 - 1];
    return 0;
}

static int64_t mean(const struct group *group)
{
    int64_t sum = 0, count = (int64_t)group->durations.count;
    SP_FOR_EACH (duration, &group->durations)
        sum = sp_saturating_sum(sum, *duration);
    if (count)
        return sp_saturating_sum(sum, count / 2) / count;
    return 0;
}

static void put_duration(struct sp_cells *cells, const struct group *group, int64_t ns,
                         const char *key, const char *heading, unsigned spare)
{
    SP_PUT(cells, group->is_timed ? sp_integer_value(ns) : (struct sp_value){0}, key, heading,
           SP_COLUMN_QUANTITY, SP_MEASURE_DURATION, .spare = spare, .omit_if_empty = true);
}

static void describe(struct sp_cells *cells, const struct sp_profile *profile,
                     const struct group *group)
{
    const struct sp_profile_event *event = profile->event;
    const char *heading = event->id && sp_run_has_sums(profile->run) ? "Counted" : "Sampled";
    SP_PUT(cells, sp_text_value(group->name), .key = "region", .heading = "Region");
    SP_PUT(cells, sp_integer_value((int64_t)group->durations.count), "calls", "Calls",
           .kind = SP_COLUMN_QUANTITY);
    put_duration(cells, group, group->total_ns, "total_ns", "Total", 0);
    put_duration(cells, group, mean(group), "mean_ns", "Mean", 0);
    put_duration(cells, group, percentile(group, 50), "p50_ns", "p50", 0);
    put_duration(cells, group, percentile(group, 95), "p95_ns", "p95", 0);
    put_duration(cells, group, percentile(group, 99), "p99_ns", "p99", 0);
    put_duration(cells, group, percentile(group, 100), "max_ns", "Max", 2);
    sp_put_event(cells, event);
    SP_PUT(
        cells, group->lacks_weight ? (struct sp_value){0} : sp_integer_value(group->sampled.weight),
        "weight", event->id ? heading : NULL, SP_COLUMN_QUANTITY, sp_measure_of(event), .spare = 1);
    SP_PUT(cells, sp_integer_value(group->sampled.samples), .key = "samples");
}

struct sp_error *sp_report_regions(const struct sp_report *report)
{
    const struct sp_profile *profile = report->profile;
    __attribute__((cleanup(free_grouping))) struct grouping grouping = {.profile = profile};
    SP_TRY(sp_selection_load_regions(report->selection));
    if (profile->regions.count < 2)
        return sp_error_new("the profile has no regions; mark them with spoolprof.h, and record "
                            "with sp-rec --regions");
    SP_TRY(group_regions(&grouping));

    SP_AUTO_CELLS struct sp_cells cells = {.table.printer = report->printer};
    size_t left_out = 0, limit = report->options->limit;
    sp_print_overview(report->printer, profile);
    SP_FOR_EACH (group, &grouping.groups) {
        if (group->durations.count && limit && cells.table.row_count == limit) {
            left_out++;
        } else if (group->durations.count) {
            describe(&cells, profile, group);
            SP_TRY(sp_cells_end_row(&cells));
        }
    }
    describe(&cells, profile, &(struct group){0});
    SP_TRY(sp_cells_finish(&cells));
    sp_print_left_out(report->printer, left_out, "region");
    return sp_printer_flush(report->printer);
}
