/* The program's SA_ONSTACK handlers. In a thread that has set no signal stack they would run on the
 * thread's own, but the kernel puts them on the agent's, which may be much smaller. So each is
 * entered through the agent, which moves the signal's frame to where it would have been. */
#include "recorder/agent/agent.h"

static __sighandler_t handlers[_NSIG];

struct entry {
    __sighandler_t handler;
    uintptr_t shift; /* to be added to the stack pointer, and to what points into the frame */
};

/* It may run on a small stack, or with another runtime's thread pointer. There is no frame if a
 * handler has called it to pass a signal on. */
static __attribute__((used)) struct entry place_frame(int number, uintptr_t frame)
{
    struct entry entry = {.handler = __atomic_load_n(&handlers[number], __ATOMIC_ACQUIRE)};
    const ucontext_t *context = (void *)(frame + SP_CONTEXT_IN_FRAME);
    uintptr_t bottom = (uintptr_t)context->uc_stack.ss_sp;
    size_t size = context->uc_stack.ss_size;
    /* Go's runtime takes the signal, and adopts a signal stack that it finds. */
    if (!sp_owns_timer_signal() || frame - bottom >= size ||
        !sp_is_agents_signal_stack(&context->uc_stack))
        return entry;
    uintptr_t free_top = sp_free_stack_top(context);
    if (free_top - bottom < size)
        return entry;
    entry.shift = (free_top - (bottom + size)) & -(uintptr_t)SP_FRAME_ALIGNMENT;
    sp_copy_bytes((void *)(frame + entry.shift), (void *)frame, bottom + size - frame);
    sp_shift_context((void *)((uintptr_t)context + entry.shift), entry.shift);
    return entry;
}

__attribute__((visibility("hidden"))) void sp_enter_handler(int number);
SP_DEFINE_HANDLER_ENTRY(sp_enter_handler, place_frame);

__sighandler_t sp_programs_handler(int number, __sighandler_t installed)
{
    return installed == sp_enter_handler ? handlers[number] : installed;
}

int sp_install_handler(int number, struct sigaction *action, struct sigaction *old)
{
    if (number < 1 || number >= _NSIG)
        return SP_NEXT(sigaction)(number, action, old);
    __sighandler_t previous = handlers[number];
    if (action && action->sa_flags & SA_ONSTACK && sp_is_handler(action->sa_handler) &&
        action->sa_handler != sp_enter_handler && sp_owns_timer_signal() && sp_is_own_process()) {
        __atomic_store_n(&handlers[number], action->sa_handler, __ATOMIC_RELEASE);
        action->sa_handler = sp_enter_handler;
    }
    int result = SP_NEXT(sigaction)(number, action, old);
    if (result == 0 && old && old->sa_handler == sp_enter_handler)
        old->sa_handler = previous;
    return result;
}
