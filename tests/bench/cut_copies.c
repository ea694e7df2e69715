/* Linked with --wrap into sp-rec and sp-analyze, this makes them treat each stack copy as if it had
 * only 8 KB, and libraries as if they kept no frame pointers. The spool keeps the whole copies and
 * chains, so the real sp-analyze finds the true stacks in it. See recovery_errors.py and
 * go_errors.py. */
#include "formats/spool/chunk_samples.h"
#include "recorder/capture/far_stack.h"

enum {
    CUT_SIZE = 8192
};

static void cut(struct sp_sample_record *sample)
{
    if (sample->stack.size <= CUT_SIZE)
        return;
    sample->stack.size = CUT_SIZE;
    sample->flags = (sample->flags & ~(uint32_t)SP_SAMPLE_COPY_AT_TOP) | SP_SAMPLE_COPY_FULL;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
#ifdef IN_RECORDER
static bool is_in_library(const struct sp_sample_record *sample,
                          const struct sp_tracked_process *process)
{
    uint64_t pc = sample->registers[sp_arch_pc(SP_ARCH_HOST)];
    return sp_range_map_find(&process->mappings, pc) != process->mappings.ranges.items;
}

__typeof__(sp_read_far_stack) __real_sp_read_far_stack, __wrap_sp_read_far_stack;

struct sp_error *__wrap_sp_read_far_stack(struct sp_far_reader *reader, struct sp_record *record,
                                          struct sp_tracked_process *process)
{
    struct sp_sample_record *sample = &record->sample;
    size_t size = sample->stack.size;
    uint32_t flags = sample->flags;
    uint32_t chain_length = sample->user_chain_length;
    reader->shortest_full_copy = CUT_SIZE;
    cut(sample);
    if (process && is_in_library(sample, process))
        sample->user_chain_length = 0;
    SP_TRY(__real_sp_read_far_stack(reader, record, process));
    sample->stack.size = size;
    sample->user_chain_length = chain_length;
    sample->flags =
        flags | (sample->flags & (SP_SAMPLE_HAS_FAR_STACK | SP_SAMPLE_FAR_STACK_IS_GOROUTINE));
    return NULL;
}
#else
__typeof__(sp_chunk_samples_next) __real_sp_chunk_samples_next, __wrap_sp_chunk_samples_next;

struct sp_error *__wrap_sp_chunk_samples_next(struct sp_chunk_samples *samples,
                                              struct sp_sample_codec *codec,
                                              struct sp_sample_record *sample, bool *found)
{
    SP_TRY(__real_sp_chunk_samples_next(samples, codec, sample, found));
    if (*found) {
        cut(sample);
        sample->user_chain_length = 0; /* frame pointers are not what is measured */
    }
    return NULL;
}
#endif
/* NOLINTEND(bugprone-reserved-identifier) */
