/* A CPU-time timer for each thread, its signal's handler, and the calls that could disturb them. */
#include "recorder/agent/agent.h"
#include "recorder/agent/python.h"

static bool owns_signal, are_timers_stopped;
static __typeof__(sigaction) *libc_sigaction;
static struct sigaction programs_action; /* what the program believes is installed */

bool sp_owns_timer_signal(void)
{
    return __atomic_load_n(&owns_signal, __ATOMIC_RELAXED);
}

static void delete_timer(struct sp_sampler *sampler)
{
    int timer = __atomic_exchange_n(&sampler->timer, 0, __ATOMIC_SEQ_CST);
    if (timer)
        sp_syscall(timer_delete, timer - 1);
}

void sp_timer_disarm(void)
{
    if (sp_thread.sampler)
        delete_timer(sp_thread.sampler);
}

void sp_timer_abandon(void)
{
    if (sp_thread.sampler)
        __atomic_store_n(&sp_thread.sampler->timer, 0, __ATOMIC_SEQ_CST);
}

void sp_timers_stop(void)
{
    __atomic_store_n(&are_timers_stopped, true, __ATOMIC_SEQ_CST);
    for (struct sp_sampler *sampler = sp_samplers; sampler; sampler = sampler->next)
        delete_timer(sampler);
    if (sp_agent_is_backend())
        sp_send_value(SP_MESSAGE_TIMERS_STOPPED, 0, NULL, SP_WAIT_BRIEFLY);
}

void sp_send_others_clocks(void)
{
    for (const struct sp_sampler *sampler = sp_samplers; sampler; sampler = sampler->next) {
        uint32_t tid = __atomic_load_n(&sampler->tid, __ATOMIC_RELAXED);
        if (tid && tid != sp_thread.tid)
            sp_send_clock(tid, SP_WAIT_BRIEFLY);
    }
}

static __attribute__((used)) void take_sample(int number, siginfo_t *info, void *interrupted)
{
    (void)number;
    if (info->si_code != SI_TIMER || info->si_value.sival_ptr != sp_thread.sampler ||
        !sp_thread.sampler->timer)
        return;
    if (!sp_channel_has_reader(&sp_agent.channel)) {
        sp_timer_disarm();
        return;
    }
    if (sp_agent_is_paused()) {
        sp_send_clock(sp_thread.tid, SP_NEVER_WAIT);
        return;
    }
    sp_send_cpu_sample(interrupted);
}

__attribute__((visibility("hidden"))) void sp_handle_timer(int number, siginfo_t *info,
                                                           void *interrupted);
SP_DEFINE_STACK_SWITCH(sp_handle_timer, take_sample, sp_work_stack);

static bool has_timers(void)
{
    return owns_signal && !__atomic_load_n(&are_timers_stopped, __ATOMIC_SEQ_CST) &&
           sp_may_call(SP_TIMER_CALLS);
}

static enum sp_obstacle start_timer(void)
{
    if (!sp_may_call(SP_CALL(timer_create) | SP_CALL(timer_settime) | SP_CALL(sigaltstack) |
                     SP_CALL(mmap) | SP_CALL(mprotect)))
        return SP_OBSTACLE_SANDBOXED_TIMER;
    if (!sp_sampler_begin())
        return SP_OBSTACLE_NO_MEMORY;
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID,
        .sigev_signo = SP_TIMER_SIGNAL,
        .sigev_value.sival_ptr = sp_thread.sampler,
    };
    *(int *)&event._sigev_un = (int)sp_thread.tid;
    int id = 0;
    if (sp_syscall(timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &id) != 0)
        return SP_OBSTACLE_NO_TIMER;
    __atomic_store_n(&sp_thread.sampler->timer, id + 1, __ATOMIC_SEQ_CST);
    const struct itimerspec schedule = sp_timer_schedule();
    const uint64_t unblocked = SP_TIMER_SIGNAL_BIT;
    sp_syscall(rt_sigprocmask, SIG_UNBLOCK, &unblocked, NULL, sizeof unblocked);
    sp_syscall(timer_settime, id, 0, &schedule);
    if (!has_timers())
        sp_timer_disarm();
    return SP_OBSTACLE_NONE;
}

void sp_timer_arm(void)
{
    if (!sp_agent.settings.timer_period_ns)
        return;
    enum sp_obstacle obstacle = has_timers() ? start_timer() : SP_OBSTACLE_NONE;
    if (obstacle)
        sp_send_obstacle(obstacle);
    if (obstacle || !has_timers())
        sp_send_value(SP_MESSAGE_NO_TIMER, 0, NULL, SP_WAIT_BRIEFLY);
}

bool sp_timer_is_blocked(void)
{
    uint64_t blocked = 0;
    sp_syscall(rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof blocked);
    return blocked & SP_TIMER_SIGNAL_BIT;
}

static bool install_handler(void)
{
    struct sigaction action = {
        .sa_sigaction = sp_handle_timer,
        .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK,
    };
    memset(&action.sa_mask, 0xff, sizeof action.sa_mask);
    return libc_sigaction(SP_TIMER_SIGNAL, &action, NULL) == 0;
}

void sp_timers_start(void)
{
    libc_sigaction = sp_find_symbol("sigaction", SP_LAST_LOADED);
    if (!sp_may_call(SP_TIMER_CALLS | SP_CALL(rt_sigaction))) {
        sp_send_obstacle(SP_OBSTACLE_SANDBOXED_TIMER);
    } else {
        owns_signal = libc_sigaction &&
                      libc_sigaction(SP_TIMER_SIGNAL, NULL, &programs_action) == 0 &&
                      !sp_is_handler(programs_action.sa_handler) && install_handler();
        if (!owns_signal)
            sp_send_obstacle(SP_OBSTACLE_SIGNAL_TAKEN);
    }
    sp_timer_arm();
}

/* The program wants the signal for itself, and must get none of ours. */
static void give_up_signal(void)
{
    __atomic_store_n(&owns_signal, false, __ATOMIC_SEQ_CST);
    sp_timers_stop();
    if (sp_may_call(SP_CALL(rt_sigaction)))
        libc_sigaction(SP_TIMER_SIGNAL, &programs_action, NULL);
    if (sp_agent_is_recording())
        sp_send_obstacle(SP_OBSTACLE_SIGNAL_TAKEN);
}

/* Returns false if the call is libc's to make. The agent's handler stays in place of SIG_DFL and
 * SIG_IGN, since it too ignores every signal that is not from its timers. */
static bool stand_in(int number, const struct sigaction *action, struct sigaction *old)
{
    if (number != SP_TIMER_SIGNAL || !owns_signal)
        return false;
    struct sigaction previous = programs_action;
    if (action && sp_may_call(SP_VITAL_CALLS) && !sp_is_own_process())
        return false;
    if (action && sp_is_handler(action->sa_handler)) {
        give_up_signal();
        return false;
    }
    if (action)
        programs_action = *action;
    if (old)
        *old = previous;
    return true;
}

static __sighandler_t set_handler(__typeof__(signal) *next, int number, __sighandler_t handler)
{
    struct sigaction action = {.sa_handler = handler}, old;
    if (stand_in(number, &action, &old))
        return old.sa_handler;
    return sp_programs_handler(number, next(number, handler));
}

/* Many programs block every signal in their worker threads. One that picks out the timer's signal
 * means to wait for it. */
static const sigset_t *without_timer_signal(int how, const sigset_t *set, sigset_t *copy)
{
    enum {
        MOST_PICKED_SIGNALS = 8
    };
    if (!owns_signal || !set || are_timers_stopped)
        return set;
    /* There it has to stay blocked, whatever a handler does to its mask. */
    if (sp_is_on_small_signal_stack()) {
        *copy = *set;
        if (how == SIG_UNBLOCK)
            copy->__val[0] &= ~SP_TIMER_SIGNAL_BIT;
        else
            copy->__val[0] |= SP_TIMER_SIGNAL_BIT;
        return copy;
    }
    if (how == SIG_UNBLOCK || !(set->__val[0] & SP_TIMER_SIGNAL_BIT))
        return set;
    uint64_t others = set->__val[0];
    for (unsigned i = 0; i < MOST_PICKED_SIGNALS; i++)
        others &= others - 1;
    if (how == SIG_BLOCK && !others && sp_is_own_process()) {
        give_up_signal();
        return set;
    }
    *copy = *set;
    copy->__val[0] &= ~SP_TIMER_SIGNAL_BIT;
    return copy;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
SP_EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    /* An interpreter asks about SIGINT as it starts. */
    if (number == SIGINT && !action && sp_agent.settings.python && !sp_agent.has_had_threads &&
        sp_agent_is_recording())
        sp_python_look_again();
    if (stand_in(number, action, old))
        return 0;
    if (!action)
        return sp_install_handler(number, NULL, old);
    struct sigaction copy = *action;
    if (owns_signal)
        sp_adjust_handler_mask(copy.sa_flags, &copy.sa_mask.__val[0]);
    return sp_install_handler(number, &copy, old);
}

SP_EXPORT __sighandler_t signal(int number, __sighandler_t handler)
{
    return set_handler(SP_NEXT(signal), number, handler);
}

/* What `signal` means in a program compiled as strict ISO C. */
SP_EXPORT __sighandler_t __sysv_signal(int number, __sighandler_t handler)
{
    return set_handler(SP_NEXT(__sysv_signal), number, handler);
}

SP_EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
    sigset_t copy;
    return SP_NEXT(sigprocmask)(how, without_timer_signal(how, set, &copy), old);
}

SP_EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
    sigset_t copy;
    return SP_NEXT(pthread_sigmask)(how, without_timer_signal(how, set, &copy), old);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
