#include "formats/profile/redacted.h"

#include "formats/base/command_line.h"

static const struct sp_profile *original_of(const struct sp_profile *profile)
{
    return SP_CONTAINER_OF(profile, struct sp_redacted_profile, profile)->original;
}

static struct sp_error *for_each_sample(const struct sp_profile *profile,
                                        enum sp_sample_order order, sp_sample_visitor *visit,
                                        void *context)
{
    const struct sp_profile *original = original_of(profile);
    return original->for_each_sample(original, order, visit, context);
}

static struct sp_error *for_each_in_time(const struct sp_profile *profile, bool filtered,
                                         sp_sample_visitor *visit, void *context)
{
    const struct sp_profile *original = original_of(profile);
    return original->for_each_in_time(original, filtered, visit, context);
}

static struct sp_error *fill_totals(const struct sp_profile *profile, uint32_t event_id,
                                    enum sp_totals_kind kind, struct sp_totals *totals)
{
    const struct sp_profile *original = original_of(profile);
    return original->totals(original, event_id, kind, totals);
}

static struct sp_error *drop_arguments(struct sp_arena *copies, const char **command)
{
    if (!*command)
        return NULL;
    SP_AUTO_BUFFER struct sp_buffer buffer = {0};
    const char *program = sp_without_arguments(*command, &buffer);
    SP_TRY_ALLOC(program);
    *command = sp_arena_string(copies, program);
    SP_TRY_ALLOC(*command);
    return NULL;
}

struct sp_error *sp_redact_profile(const struct sp_profile *original,
                                   struct sp_redacted_profile *redacted)
{
    *redacted = (struct sp_redacted_profile){.profile = *original, .original = original};
    struct sp_profile *profile = &redacted->profile;
    struct sp_arena *copies = &redacted->copies;
    profile->for_each_sample = for_each_sample;
    profile->for_each_in_time = for_each_in_time;
    profile->for_each_argument = NULL;
    profile->totals = fill_totals;

    size_t size = original->runs.count * sizeof *original->runs.items;
    profile->runs.items = sp_arena_copy(copies, original->runs.items, size);
    SP_TRY_ALLOC(profile->runs.items);
    profile->run = &profile->runs.items[original->run->id];
    SP_FOR_EACH (run, &profile->runs)
        SP_TRY(drop_arguments(copies, &run->command));

    size = original->processes.count * sizeof *original->processes.items;
    profile->processes.items = sp_arena_copy(copies, original->processes.items, size);
    SP_TRY_ALLOC(profile->processes.items);
    SP_FOR_EACH (process, &profile->processes)
        SP_TRY(drop_arguments(copies, &process->command));
    return NULL;
}

void sp_redacted_profile_free(struct sp_redacted_profile *redacted)
{
    sp_arena_free(&redacted->copies);
}
