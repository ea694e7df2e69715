/* Where the timer's signal lands. The kernel writes a frame of up to 12 KB, and the interrupted
 * code may be on a coroutine's stack with no room for it. So a sampled thread always has an
 * alternate signal stack: the program's if it has set one, and else one of the agent's, which the
 * program is not shown. The handler at once moves on to a work stack, so it needs no room on
 * either.
 */
#include "recorder/agent/agent.h"
#include "recorder/agent/program.h"

enum {
    GUARD_SIZE = 64 << 10, /* whole pages on any machine */
    /* Those of the program's SA_ONSTACK handlers that handlers.c cannot move run here too. */
    STACK_SIZE = 1 << 20,
    TIGHT_STACK_SIZE = 64 << 10,
    WORK_STACK_SIZE = 7 << 10,
    /* The stacks together take at most this part of a tight limit on the program's memory. */
    LIMIT_PER_STACK_BYTE = 32,
};

struct sp_sampler *sp_samplers;
__thread void *sp_work_stack __attribute__((tls_model("initial-exec")));

static unsigned idle_samplers;
static bool has_small_signal_stack;

/* The first thread always gets a stack. */
static bool fits_limit(const struct sp_sampler *samplers, size_t size)
{
    if (!samplers || !sp_agent.is_memory_tight)
        return true;
    uint64_t total = GUARD_SIZE + size;
    for (const struct sp_sampler *sampler = samplers; sampler; sampler = sampler->next)
        total += GUARD_SIZE + sampler->stack.ss_size;
    return total <= sp_memory_limit() / LIMIT_PER_STACK_BYTE;
}

static struct sp_sampler *claim_sampler(void)
{
    struct sp_sampler *first = __atomic_load_n(&sp_samplers, __ATOMIC_ACQUIRE);
    for (struct sp_sampler *sampler = first; sampler && idle_samplers; sampler = sampler->next) {
        uint32_t idle = 0;
        if (__atomic_compare_exchange_n(&sampler->tid, &idle, sp_thread.tid, false,
                                        __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {
            __atomic_fetch_sub(&idle_samplers, 1, __ATOMIC_RELAXED);
            return sampler;
        }
    }
    size_t size = sp_agent.is_memory_tight ? TIGHT_STACK_SIZE : STACK_SIZE;
    if (!fits_limit(first, size))
        return NULL;
    char *stack = sp_map_memory(GUARD_SIZE, size + WORK_STACK_SIZE + sizeof(struct sp_sampler));
    if (!stack)
        return NULL;
    struct sp_sampler *sampler = (void *)(stack + size + WORK_STACK_SIZE);
    *sampler = (struct sp_sampler){
        .next = first, .tid = sp_thread.tid, .stack = {.ss_sp = stack, .ss_size = size}};
    while (!__atomic_compare_exchange_n(&sp_samplers, &sampler->next, sampler, false,
                                        __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
        continue;
    return sampler;
}

static void release_sampler(struct sp_sampler *sampler)
{
    __atomic_store_n(&sampler->tid, 0, __ATOMIC_RELEASE);
    __atomic_fetch_add(&idle_samplers, 1, __ATOMIC_RELAXED);
}

/* The timer's signal must not come on top of a handler of the program's, unless there is room. */
static bool is_small(const stack_t *stack)
{
    enum {
        ROOM_FOR_TWO_HANDLERS = 32 << 10
    };
    size_t room = SP_MAX(ROOM_FOR_TWO_HANDLERS, 4 * (size_t)sp_agent.settings.signal_frame_size);
    return !(stack->ss_flags & SS_DISABLE) && stack->ss_size < room;
}

/* Linux lets a program set a stack on which no signal fits. */
static bool can_take_signal(const stack_t *stack)
{
    return !(stack->ss_flags & SS_DISABLE) &&
           stack->ss_size >= sp_least_signal_stack(sp_agent.settings.signal_frame_size);
}

void sp_adjust_handler_mask(int flags, unsigned long *mask)
{
    /* Handlers are sampled where that is safe, or their time would have no stack. */
    if (has_small_signal_stack && flags & SA_ONSTACK)
        *mask |= SP_TIMER_SIGNAL_BIT;
    else
        *mask &= ~SP_TIMER_SIGNAL_BIT;
}

static void protect_earlier_handlers(void)
{
    for (int number = 1; number < _NSIG; number++) {
        struct {
            void *handler;
            unsigned long flags;
            void *restorer;
            unsigned long mask;
        } action = {0};
        sp_syscall(rt_sigaction, number, NULL, &action, sizeof action.mask);
        if (action.flags & SA_ONSTACK) {
            action.mask |= SP_TIMER_SIGNAL_BIT;
            sp_syscall(rt_sigaction, number, &action, NULL, sizeof action.mask);
        }
    }
}

/* Looks at the stack that the kernel has, and puts the agent's in its place if that is needed. */
static bool make_room_for_signal(void)
{
    stack_t current = {0};
    if (sp_syscall(sigaltstack, NULL, &current) != 0)
        return false;
    if (current.ss_sp == sp_thread.sampler->stack.ss_sp)
        return true;
    sp_thread.programs_signal_stack = current;
    if (!can_take_signal(&current))
        return sp_syscall(sigaltstack, &sp_thread.sampler->stack, NULL) == 0;
    if (is_small(&current) && !__atomic_exchange_n(&has_small_signal_stack, true, __ATOMIC_SEQ_CST))
        protect_earlier_handlers();
    return true;
}

bool sp_sampler_begin(void)
{
    if (!sp_thread.sampler)
        sp_thread.sampler = claim_sampler();
    sp_work_stack = sp_thread.sampler;
    return sp_thread.sampler && make_room_for_signal();
}

void sp_sampler_end(void)
{
    struct sp_sampler *sampler = sp_thread.sampler;
    stack_t current = {0};
    if (!sampler || sp_syscall(sigaltstack, NULL, &current) != 0)
        return;
    const stack_t none = {.ss_flags = SS_DISABLE};
    if (current.ss_sp == sampler->stack.ss_sp && sp_syscall(sigaltstack, &none, NULL) != 0)
        return;
    sp_thread.sampler = sp_work_stack = NULL;
    release_sampler(sampler);
}

void sp_samplers_follow_fork(void)
{
    idle_samplers = 0;
    for (struct sp_sampler *sampler = sp_samplers; sampler; sampler = sampler->next) {
        if (sampler == sp_thread.sampler)
            sampler->tid = sp_thread.tid;
        else
            release_sampler(sampler);
        sampler->timer = 0;
    }
}

bool sp_is_on_small_signal_stack(void)
{
    const stack_t *stack = &sp_thread.programs_signal_stack;
    return (uintptr_t)__builtin_frame_address(0) - (uintptr_t)stack->ss_sp < stack->ss_size &&
           is_small(stack);
}

bool sp_is_agents_signal_stack(const stack_t *stack)
{
    if (stack->ss_size != STACK_SIZE && stack->ss_size != TIGHT_STACK_SIZE)
        return false;
    const struct sp_sampler *sampler = __atomic_load_n(&sp_samplers, __ATOMIC_ACQUIRE);
    while (sampler && sampler->stack.ss_sp != stack->ss_sp)
        sampler = sampler->next;
    return sampler;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
SP_EXPORT int sigaltstack(const stack_t *stack, stack_t *old)
{
    if (!sp_thread.sampler)
        return SP_NEXT(sigaltstack)(stack, old);
    /* For a moment, the thread may have no stack on which the signal fits. */
    const uint64_t timer_signal = SP_TIMER_SIGNAL_BIT;
    uint64_t blocked = timer_signal;
    sp_syscall(rt_sigprocmask, SIG_BLOCK, &timer_signal, &blocked, sizeof blocked);
    int result = SP_NEXT(sigaltstack)(stack, old);
    if (result == 0 && old && old->ss_sp == sp_thread.sampler->stack.ss_sp)
        *old = sp_thread.programs_signal_stack;
    if (result == 0 && stack && sp_is_own_process() && !make_room_for_signal())
        sp_timer_disarm();
    if (!(blocked & timer_signal))
        sp_syscall(rt_sigprocmask, SIG_UNBLOCK, &timer_signal, NULL, sizeof blocked);
    return result;
}
