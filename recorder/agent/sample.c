/* When to take a sample, and copying a stack without reading past it. */
#include <errno.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "formats/spool/record.h"
#include "recorder/agent/agent.h"
#include "recorder/agent/python.h"

enum {
    SMALLEST_PAGE = 4096,
    LARGEST_FRAME = 1 << 20,
};

/* The top of the stack that the pointer is in, or 0 for one of unknown extent, as a coroutine's. */
static uintptr_t find_top(uintptr_t pointer, const stack_t *signal_stack)
{
    if (sp_is_in_threads_stack(pointer))
        return sp_thread.stack_top;
    if (signal_stack && pointer - (uintptr_t)signal_stack->ss_sp < signal_stack->ss_size)
        return (uintptr_t)signal_stack->ss_sp + signal_stack->ss_size;
    return 0;
}

/* This call reads its second argument before it refuses its first. */
bool sp_is_readable(uintptr_t page)
{
    return page && sp_syscall(rt_sigprocmask, -1, page, NULL, sizeof(uint64_t)) == -EINVAL;
}

/* The kernel stops at the first page that cannot be read, where memcpy would crash. */
static size_t copy_carefully(void *to, uintptr_t pointer, size_t size)
{
    struct iovec local = {to, size}, remote = {(void *)pointer, size};
    long copied = sp_syscall(process_vm_readv, sp_thread.tid, &local, 1, &remote, 1);
    if (copied >= 0)
        return copied;
    /* The call is forbidden here. The next page may be unmapped at any moment. */
    if (!sp_is_readable(pointer - pointer % SMALLEST_PAGE))
        return 0;
    size = SP_MIN(size, -pointer % SMALLEST_PAGE);
    memcpy(to, (void *)pointer, size);
    return size;
}

/* As the kernel does for perf events: the PC, and the return addresses beside the saved frame
 * pointers. It reads only the thread's own stack, and the analysis decides how much to believe. */
static unsigned walk_frame_pointers(const uint64_t *registers, uintptr_t top, uint64_t *chain)
{
    enum {
        FRAME_RECORD = 16
    };
    unsigned length = 0;
    chain[length++] = registers[sp_arch_pc(SP_ARCH_HOST)];
    uintptr_t lowest = registers[sp_arch_sp(SP_ARCH_HOST)], frame = registers[SP_HOST_FP];
    while (length < SP_CHANNEL_LONGEST_CHAIN && frame >= lowest && frame <= top - FRAME_RECORD &&
           frame % sizeof(uint64_t) == 0) {
        chain[length++] = ((const uint64_t *)frame)[1];
        lowest = frame + FRAME_RECORD;
        frame = ((const uint64_t *)frame)[0];
    }
    return length;
}

/* On x86-64, a function may keep its caller's stack pointer just below its own. Only such words are
 * taken: the others are mostly left over, and differ in every sample. */
static void copy_red_zone(struct sp_sample_message *sample, uintptr_t pointer, uintptr_t top)
{
    const uint64_t *words = (const uint64_t *)pointer;
    uintptr_t reach = SP_MIN(top - pointer, (uintptr_t)LARGEST_FRAME);
    for (int i = 0; i < SP_RED_ZONE_WORDS; i++) {
        uint64_t distance = words[-1 - i] - pointer;
        bool points_up = distance && distance <= reach && distance % sizeof *words == 0;
        sample->red_zone[i] = points_up ? distance : 0;
        if (points_up)
            sample->flags |= SP_STACK_HAS_RED_ZONE;
    }
}

static void describe_thread(struct sp_sample_message *sample)
{
    sample->flags = sp_thread.in_dlclose ? SP_THREAD_UNLOADING : 0;
    sample->agent_address = (uintptr_t)sp_begin_sample;
    sample->cpu = UINT32_MAX;
    sample->thread_name[0] = '\0';
    if (sp_agent.settings.timer_period_ns)
        sp_syscall(prctl, PR_GET_NAME, sample->thread_name);
}

static struct sp_sample_message *copy_sample(struct sp_slot *slot, enum sp_message_kind kind,
                                             const struct sp_saved_registers *registers,
                                             const stack_t *signal_stack, struct sp_bytes python,
                                             enum sp_when_full when_full)
{
    uintptr_t pointer = registers->values[sp_arch_sp(SP_ARCH_HOST)];
    uintptr_t top = find_top(pointer, signal_stack);
    /* A copy from below the thread's stack must not run on into the environment. */
    uintptr_t end = top ? top : sp_thread.stack_top;
    size_t limit = SP_MIN(sp_agent.settings.stack_size, SP_MAX_STACK_BYTES - python.size);
    size_t size = end > pointer ? SP_MIN(limit, end - pointer) : limit;
    size_t chain_room = top > pointer + size ? SP_CHANNEL_LONGEST_CHAIN * sizeof(uint64_t) : 0;
    size_t head_size = sizeof(struct sp_sample_message) + chain_room + python.size;
    struct sp_sample_message *sample = sp_begin_message(slot, kind, head_size + size, when_full);
    if (!sample)
        return NULL;
    describe_thread(sample);
    sample->register_mask = registers->mask;
    memcpy(sample->registers, registers->values, sizeof sample->registers);

    if (SP_ARCH_HOST != SP_ARCH_AARCH64 && kind == SP_MESSAGE_CPU_SAMPLE && top &&
        find_top(pointer - SP_RED_ZONE_WORDS * sizeof(uint64_t), signal_stack) == top)
        copy_red_zone(sample, pointer, top);

    unsigned chain_length =
        chain_room ? walk_frame_pointers(registers->values, top, sample->words) : 0;
    char *copy = (char *)(sample->words + chain_length);
    if (top)
        memcpy(copy, (void *)pointer, size);
    else
        size = copy_carefully(copy, pointer, size);
    sample->chain_length = chain_length;
    memcpy(copy + size, python.data, python.size);
    sample->python_size = python.size;
    sample->header.size = copy + size + python.size - (char *)sample;
    if (pointer + size == end)
        sample->flags |= SP_STACK_AT_TOP;
    else if (size == limit)
        sample->flags |= SP_STACK_FULL;
    return sample;
}

struct sp_sample_message *sp_begin_sample(struct sp_slot *slot, enum sp_message_kind kind,
                                          const struct sp_saved_registers *registers,
                                          const stack_t *signal_stack, enum sp_when_full when_full)
{
    struct sp_bytes python =
        sp_python_take_frames(registers->values[sp_arch_sp(SP_ARCH_HOST)], when_full);
    struct sp_sample_message *sample =
        copy_sample(slot, kind, registers, signal_stack, python, when_full);
    sp_python_release_frames(python);
    return sample;
}

void sp_send_cpu_sample(const ucontext_t *context)
{
    struct sp_saved_registers registers = {0};
    registers.mask = sp_registers_of_context(context, registers.values);
    struct sp_slot slot;
    struct sp_sample_message *sample = sp_begin_sample(&slot, SP_MESSAGE_CPU_SAMPLE, &registers,
                                                       &context->uc_stack, SP_NEVER_WAIT);
    if (!sample)
        return;
    struct rusage usage = {0};
    if (sp_syscall(getrusage, RUSAGE_THREAD, &usage) == 0 && usage.ru_nvcsw == sp_thread.sleeps)
        sample->flags |= SP_THREAD_STAYED_AWAKE;
    sp_thread.sleeps = usage.ru_nvcsw;
    /* libc's seldom needs the system call. */
    if (sp_agent.sched_getcpu && sp_may_call(SP_CALL(getcpu)))
        sample->cpu = sp_agent.sched_getcpu();
    sample->amount = sp_agent_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    sp_send(&slot);
}

struct itimerspec sp_timer_schedule(void)
{
    /* A random phase gives short threads their fair chance of a sample. The least one keeps the
     * timer from expiring inside the call that sets it, which would sample the agent. */
    enum {
        LEAST_PHASE_NS = 20000
    };
    uint64_t period = sp_agent.settings.timer_period_ns;
    uint64_t phase = (sp_agent_clock_ns(CLOCK_MONOTONIC) * 0x9e3779b97f4a7c15 >> 16) % period;
    return (struct itimerspec){sp_timespec_of(period), sp_timespec_of(phase + LEAST_PHASE_NS)};
}
