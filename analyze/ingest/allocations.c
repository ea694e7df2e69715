#include "analyze/ingest/allocations.h"

struct live_allocation {
    struct sp_allocation_row row;
    bool is_stored;
};

static struct sp_error *live_in(struct sp_live_allocations *allocations, int64_t process_id,
                                struct sp_map **live)
{
    struct sp_map_entry *entry = sp_map_insert(&allocations->by_process, (uint64_t)process_id);
    SP_TRY_ALLOC(entry);
    if (!entry->pointer)
        SP_TRY_ALLOC(entry->pointer = calloc(1, sizeof **live));
    *live = entry->pointer;
    return NULL;
}

static struct sp_error *release(const struct sp_run_writer *writer, struct sp_map *live,
                                uint64_t address, uint64_t time_ns)
{
    SP_AUTO_FREE struct live_allocation *allocation = sp_map_pointer(live, address);
    if (!allocation)
        return NULL;
    sp_map_remove(live, address);
    allocation->row.freed_ns = sp_run_time(writer, time_ns);
    return sp_write_row(writer, &allocation->row);
}

struct sp_error *sp_allocations_add(struct sp_live_allocations *allocations,
                                    const struct sp_allocation_row *row, uint64_t time_ns,
                                    bool is_stored)
{
    struct sp_map *live;
    SP_TRY(live_in(allocations, row->process_id, &live));
    /* If the address is taken, its free was lost, and came no later than this. */
    SP_TRY(release(allocations->writer, live, (uint64_t)row->address, time_ns));
    SP_AUTO_FREE struct live_allocation *allocation = malloc(sizeof *allocation);
    SP_TRY_ALLOC(allocation);
    *allocation = (struct live_allocation){*row, is_stored};
    SP_TRY(sp_map_set_pointer(live, (uint64_t)row->address, allocation));
    allocation = NULL;
    return NULL;
}

struct sp_error *sp_allocations_take_free(struct sp_live_allocations *allocations,
                                          const struct sp_process *process,
                                          const struct sp_record *record)
{
    struct sp_map *live;
    SP_TRY(live_in(allocations, process->id, &live));
    return release(allocations->writer, live, record->free.address & INT64_MAX, record->time_ns);
}

struct sp_error *sp_allocations_write_live(struct sp_live_allocations *allocations)
{
    SP_MAP_FOR_EACH (process, &allocations->by_process) {
        SP_MAP_FOR_EACH (entry, process->pointer) {
            struct live_allocation *allocation = entry->pointer;
            if (!allocation->is_stored)
                SP_TRY(sp_write_row(allocations->writer, &allocation->row));
            allocation->is_stored = true;
        }
    }
    return NULL;
}

void sp_allocations_free(struct sp_live_allocations *allocations)
{
    SP_MAP_FOR_EACH (process, &allocations->by_process) {
        if (!process->pointer)
            continue;
        SP_MAP_FOR_EACH (entry, process->pointer)
            free(entry->pointer);
        sp_map_free(process->pointer);
        free(process->pointer);
    }
    sp_map_free(&allocations->by_process);
}
