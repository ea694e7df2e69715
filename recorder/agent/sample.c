/* Copying a stack without reading past it. */
#include <sys/prctl.h>
#include <sys/uio.h>

#include "recorder/agent/agent.h"

enum {
    SMALLEST_PAGE = 4096
};

/* The top of the stack that the pointer is in, or 0 for one of unknown extent, as a coroutine's. */
static uintptr_t find_top(uintptr_t pointer, const stack_t *signal_stack)
{
    if (pointer >= sp_thread.stack_low && pointer < sp_thread.stack_top)
        return sp_thread.stack_top;
    if (signal_stack && pointer - (uintptr_t)signal_stack->ss_sp < signal_stack->ss_size)
        return (uintptr_t)signal_stack->ss_sp + signal_stack->ss_size;
    return 0;
}

/* The kernel stops at the first page that cannot be read, where memcpy would crash. */
static size_t copy_carefully(void *to, uintptr_t pointer, size_t size)
{
    struct iovec local = {to, size}, remote = {(void *)pointer, size};
    long copied = sp_syscall(process_vm_readv, sp_thread.tid, &local, 1, &remote, 1);
    if (copied >= 0)
        return copied;
    /* The call is forbidden here. The page of this very frame is known to be mapped, and if the
     * interrupted code shares this stack, so is everything from there to its stack pointer. */
    enum {
        SIGNAL_FRAME_LIMIT = 32 << 10
    };
    if (pointer - (uintptr_t)&local > SIGNAL_FRAME_LIMIT)
        return 0;
    size = SP_MIN(size, -pointer % SMALLEST_PAGE);
    memcpy(to, (void *)pointer, size);
    return size;
}

struct sp_sample_message *sp_begin_sample(struct sp_slot *slot, enum sp_message_kind kind,
                                          uintptr_t stack_pointer, const stack_t *signal_stack,
                                          enum sp_patience patience)
{
    uintptr_t top = find_top(stack_pointer, signal_stack);
    /* A copy from below the thread's stack must not run on into the environment. */
    uintptr_t end = top ? top : sp_thread.stack_top;
    size_t limit = sp_agent.settings.stack_size;
    size_t size = end > stack_pointer ? SP_MIN(limit, end - stack_pointer) : limit;
    struct sp_sample_message *sample =
        sp_begin_message(slot, kind, sizeof *sample + size, patience);
    if (!sample)
        return NULL;
    if (top)
        memcpy(sample->stack, (void *)stack_pointer, size);
    else
        size = copy_carefully(sample->stack, stack_pointer, size);
    sample->header.size = sizeof *sample + size;
    sample->flags = sp_thread.in_dlclose ? SP_THREAD_UNLOADING : 0;
    if (stack_pointer + size == end)
        sample->flags |= SP_STACK_AT_TOP;
    else if (size == limit)
        sample->flags |= SP_STACK_FULL;
    sample->agent_address = (uintptr_t)sp_begin_sample;
    sample->cpu = UINT32_MAX;
    sample->thread_name[0] = '\0';
    if (sp_agent.settings.timer_period_ns)
        sp_syscall(prctl, PR_GET_NAME, sample->thread_name);
    return sample;
}
