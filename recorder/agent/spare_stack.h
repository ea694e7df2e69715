/* Sending a message takes a kilobyte of stack, which a coroutine may not have. So where the stack
 * is not known to be the thread's own, that work is done on a spare one. Signals are blocked
 * meanwhile, as the program's handlers would find neither room nor their own stack. */
#pragma once

#include "recorder/agent/agent.h"

struct sp_spare_stack {
    _Alignas(16) char bytes[3584];
    struct sp_saved_registers registers; /* for the borrower */
    uint64_t blocked_signals;
};

/* NULL if none is needed, or signals cannot be blocked. */
struct sp_spare_stack *sp_borrow_spare_stack(void);
void sp_return_spare_stack(struct sp_spare_stack *stack);
void sp_spare_stacks_follow_fork(void);

__attribute__((visibility("hidden"))) void sp_call_on_stack(void *argument,
                                                            void (*function)(void *), void *top);
