/* Matches each free with the sampled allocation that it ends. */
#include "analyze/ingest/run.h"

/* A process's addresses have a map of their own. */
static struct sp_error *live_in(struct sp_run *run, int64_t process_id, struct sp_map **live)
{
    struct sp_map_entry *entry = sp_map_insert(&run->allocations_by_process, (uint64_t)process_id);
    SP_TRY_ALLOC(entry && (entry->pointer || (entry->pointer = calloc(1, sizeof **live))));
    *live = entry->pointer;
    return NULL;
}

static struct sp_error *release(struct sp_run *run, struct sp_map *live, uint64_t address,
                                uint64_t time_ns)
{
    SP_AUTO_FREE struct sp_allocation_row *allocation = sp_map_pointer(live, address);
    if (!allocation)
        return NULL;
    sp_map_remove(live, address);
    allocation->freed_ns = sp_run_time(run, time_ns);
    return sp_store_add(run->analysis->store, SP_TABLE_ALLOCATIONS, allocation);
}

struct sp_error *sp_run_allocate(struct sp_run *run, const struct sp_allocation_row *allocation,
                                 uint64_t time_ns)
{
    struct sp_map *live;
    SP_TRY(live_in(run, allocation->process_id, &live));
    /* If the address is taken, its free was lost, and came no later than this. */
    SP_TRY(release(run, live, (uint64_t)allocation->address, time_ns));
    SP_AUTO_FREE struct sp_allocation_row *copy = malloc(sizeof *copy);
    SP_TRY_ALLOC(copy);
    *copy = *allocation;
    SP_TRY(sp_map_set_pointer(live, (uint64_t)allocation->address, copy));
    copy = NULL;
    return NULL;
}

struct sp_error *sp_run_take_free(struct sp_run *run, const struct sp_record *record)
{
    struct sp_thread *thread;
    struct sp_map *live;
    SP_TRY(sp_tasks_thread(&run->tasks, record, &thread));
    SP_TRY(live_in(run, thread->process->id, &live));
    return release(run, live, record->free.address & INT64_MAX, record->time_ns);
}

struct sp_error *sp_run_store_live_allocations(struct sp_run *run)
{
    SP_MAP_FOR_EACH (process, &run->allocations_by_process)
        SP_MAP_FOR_EACH (allocation, process->pointer)
            SP_TRY(sp_store_add(run->analysis->store, SP_TABLE_ALLOCATIONS, allocation->pointer));
    return NULL;
}

void sp_run_free_allocations(struct sp_run *run)
{
    SP_MAP_FOR_EACH (process, &run->allocations_by_process) {
        if (!process->pointer)
            continue;
        SP_MAP_FOR_EACH (allocation, process->pointer)
            free(allocation->pointer);
        sp_map_free(process->pointer);
        free(process->pointer);
    }
    sp_map_free(&run->allocations_by_process);
}
