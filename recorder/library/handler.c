#include "recorder/library/handler.h"

#include <errno.h>

#include "recorder/agent/agent.h"

enum {
    SMALLEST_PAGE = 4096,
    /* Past this depth, the kernel copies a stack, which cannot fault. */
    DEEPEST_PROBE = 8 << 20,
};

/* As the kernel takes it. libc's sigaction refuses this signal. */
struct kernel_sigaction {
    void (*handler)(int number, siginfo_t *info, void *interrupted);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

extern void *__libc_stack_end;

__thread struct sp_agent_thread sp_thread __attribute__((tls_model("initial-exec")));
/* A page below the thread's stack that cannot be read, or 0. */
static __thread uintptr_t stack_guard __attribute__((tls_model("initial-exec")));

static struct kernel_sigaction libcs_action;
static bool is_sampling;
static unsigned running_handlers;

/* The agent sees each thread begin. Here, the first signal has to do. */
static void meet_thread(void)
{
    uint32_t tid = sp_syscall(gettid);
    if (sp_thread.tid == tid && sp_thread.stack_top)
        return;
    /* A thread's descriptor and its static TLS lie above its stack, in either order. */
    uintptr_t top = SP_MIN((uintptr_t)&sp_thread, (uintptr_t)__builtin_thread_pointer());
    if (tid == sp_agent.pid)
        top = (uintptr_t)__libc_stack_end;
    top -= top % sizeof(uint64_t);
    sp_thread = (struct sp_agent_thread){.tid = tid, .stack_low = top, .stack_top = top};
    stack_guard = 0;
}

/* The stack pointer is in the thread's own stack, and not a coroutine's, if no guard page lies
 * between it and the part that is known. */
static void extend_known_stack(uintptr_t pointer)
{
    uintptr_t low = pointer - pointer % SMALLEST_PAGE;
    if (pointer >= sp_thread.stack_low || pointer <= stack_guard ||
        sp_thread.stack_top - pointer > DEEPEST_PROBE)
        return;
    for (uintptr_t page = low; page < sp_thread.stack_low; page += SMALLEST_PAGE) {
        if (!sp_is_readable(page)) {
            stack_guard = page;
            return;
        }
    }
    sp_thread.stack_low = low;
}

static void handle_signal(int number, siginfo_t *info, void *interrupted)
{
    if (info->si_code != SI_TIMER) {
        libcs_action.handler(number, info, interrupted);
        return;
    }
    __atomic_fetch_add(&running_handlers, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&is_sampling, __ATOMIC_SEQ_CST)) {
        uint64_t registers[SP_MAX_REGISTERS];
        sp_registers_of_context(interrupted, registers);
        meet_thread();
        extend_known_stack(registers[sp_arch_sp(SP_ARCH_HOST)]);
        sp_send_cpu_sample(interrupted);
    }
    __atomic_fetch_sub(&running_handlers, 1, __ATOMIC_SEQ_CST);
}

struct sp_error *sp_handler_install(void)
{
    struct kernel_sigaction action = {0};
    sp_syscall(rt_sigaction, SP_UNBLOCKABLE_SIGNAL, NULL, &action, sizeof action.mask);
    if (!(action.flags & SA_SIGINFO))
        return sp_error_new("without perf events, a program can record itself only under glibc");
    /* The child of a fork inherits the handler, and the count of its parent's threads in it. */
    if (action.handler == handle_signal)
        running_handlers = 0;
    else
        libcs_action = action;
    action.handler = handle_signal;
    action.flags |= SA_ONSTACK | SA_RESTART;
    action.mask = UINT64_MAX;
    long result =
        sp_syscall(rt_sigaction, SP_UNBLOCKABLE_SIGNAL, &action, NULL, sizeof action.mask);
    if (result < 0)
        return sp_error_os((int)-result, "cannot handle the timers' signal");
    __atomic_store_n(&is_sampling, true, __ATOMIC_SEQ_CST);
    return NULL;
}

bool sp_handler_remove(void)
{
    __atomic_store_n(&is_sampling, false, __ATOMIC_SEQ_CST);
    if (libcs_action.handler)
        sp_syscall(rt_sigaction, SP_UNBLOCKABLE_SIGNAL, &libcs_action, NULL, sizeof(uint64_t));
    return sp_await_zero(&running_handlers);
}
