#include "analyze/process/snapshot.h"

void sp_shared_jit_release(struct sp_shared_jit *shared)
{
    if (!shared || --shared->references)
        return;
    sp_jit_destroy(shared->jit);
    free(shared);
}

void sp_process_snapshot_release(struct sp_process_snapshot *snapshot)
{
    if (!snapshot || --snapshot->references)
        return;
    for (size_t i = 0; i < snapshot->jit_count; i++)
        sp_shared_jit_release(snapshot->jits[i].shared);
    sp_range_map_free(&snapshot->mappings);
    free(snapshot);
}

struct sp_generated_code sp_find_generated_code(const struct sp_process_snapshot *snapshot,
                                                uint64_t address, uint64_t time_ns)
{
    for (size_t i = 0; i < snapshot->jit_count; i++) {
        const struct sp_inherited_jit *source = &snapshot->jits[i];
        const struct sp_jit *jit = source->shared->jit;
        const struct sp_jit_code *code =
            sp_jit_find(jit, address, SP_MIN(time_ns, source->until_ns));
        if (code)
            return (struct sp_generated_code){code, jit, source->process_id};
    }
    return (struct sp_generated_code){.process_id = snapshot->process_id};
}
