/* The events that -e takes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    SP_MAX_CHOSEN_EVENTS = 16,
    SP_DEFAULT_FREQUENCY = 999,
    SP_MAX_FREQUENCY = 100000, /* the software clock's shortest period is 10 µs */
};

struct sp_event_kind {
    const char *name, *alias;
    uint32_t type, config; /* of perf_event_attr */
    bool only_in_kernel;
};

/* The first is `cpu`. The last has no name. */
extern const struct sp_event_kind sp_event_kinds[];

const struct sp_event_kind *sp_event_kind_find(const char *name);

struct sp_event_choice {
    const struct sp_event_kind *kind;
    uint64_t frequency, period; /* one of them is 0 */
};

static inline bool sp_event_is_cpu(const struct sp_event_choice *event)
{
    return event->kind == &sp_event_kinds[0];
}
