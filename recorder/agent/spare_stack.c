#include "recorder/agent/spare_stack.h"

enum {
    STACK_COUNT = 32
};

static struct sp_spare_stack stacks[STACK_COUNT];
static bool is_borrowed[STACK_COUNT];

SP_DEFINE_CALL_ON_STACK(sp_call_on_stack);

static struct sp_spare_stack *claim(void)
{
    static const struct timespec nap = {.tv_nsec = 100000};
    for (;;) {
        for (size_t i = 0; i < STACK_COUNT; i++)
            if (!__atomic_exchange_n(&is_borrowed[i], true, __ATOMIC_ACQUIRE))
                return &stacks[i];
        sp_syscall(nanosleep, &nap);
    }
}

struct sp_spare_stack *sp_borrow_spare_stack(void)
{
    uint64_t blocked = 0;
    if (sp_is_in_threads_stack((uintptr_t)&blocked) || !sp_block_signals(&blocked))
        return NULL;
    struct sp_spare_stack *stack = claim();
    stack->blocked_signals = blocked;
    return stack;
}

void sp_return_spare_stack(struct sp_spare_stack *stack)
{
    uint64_t blocked = stack->blocked_signals;
    __atomic_store_n(&is_borrowed[stack - stacks], false, __ATOMIC_RELEASE);
    sp_restore_signals(blocked);
}

void sp_spare_stacks_follow_fork(void)
{
    memset(is_borrowed, 0, sizeof is_borrowed);
}
