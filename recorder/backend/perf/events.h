/* The events that -e takes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    SP_MAX_CHOSEN_EVENTS = 16,
    SP_MAX_FREQUENCY = 100000, /* the software clock's shortest period is 10 µs */
};

struct sp_event_choice {
    const char *name;           /* the one that the database has */
    uint32_t type, config;      /* of perf_event_attr */
    uint64_t frequency, period; /* one of them is 0 */
};

/* An event without a rate. False if there is none of that name. */
bool sp_event_find(const char *name, struct sp_event_choice *event);

bool sp_event_is_cpu(const struct sp_event_choice *event);
bool sp_event_is_only_in_kernel(const struct sp_event_choice *event);
