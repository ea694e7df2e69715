/* A CPU-time timer for each thread, its signal's handler, and the calls that could disturb them. */
#include "formats/base/clock.h"
#include "recorder/agent/agent.h"

/* Not SIGPROF: by default SIGURG is ignored, so a stray one kills nobody, whatever the program does
 * to its handlers. And programs with profilers of their own keep working. */
enum {
    TIMER_SIGNAL = SIGURG,
    MOST_TIMERS = 32768
};

#define TIMER_SIGNAL_BIT (UINT64_C(1) << (TIMER_SIGNAL - 1))

/* Each entry is a timer's ID plus one, or one of these. */
enum {
    TIMER_UNUSED = 0,
    TIMER_DELETED = -1
};
static int timers[MOST_TIMERS];
static unsigned timers_used; /* no entry past these has ever been used */

static bool owns_signal, has_small_signal_stack;
static __typeof__(sigaction) *libc_sigaction;
static struct sigaction programs_action; /* what the program believes is installed */

static void delete_timer(int *entry, int replacement)
{
    int timer = __atomic_exchange_n(entry, replacement, __ATOMIC_SEQ_CST);
    if (timer > 0)
        sp_syscall(timer_delete, timer - 1);
}

void sp_timer_disarm(void)
{
    int *entry = __atomic_exchange_n(&sp_thread.timer, NULL, __ATOMIC_RELAXED);
    if (entry)
        delete_timer(entry, TIMER_UNUSED);
}

static void take_sample(int number, siginfo_t *info, void *interrupted)
{
    (void)number;
    if (info->si_code != SI_TIMER || info->si_value.sival_ptr != timers || !sp_thread.timer)
        return;
    if (!sp_channel_has_reader(&sp_agent.channel)) {
        sp_timer_disarm();
        return;
    }
    /* The kernel looks at these timers once a tick, so several periods may have passed. */
    uint64_t periods = 1 + (uint64_t)SP_MAX(info->si_overrun, 0);
    sp_thread.next_expiry_ns += periods * sp_agent.settings.timer_period_ns;
    if (sp_agent_is_paused())
        return;
    const ucontext_t *context = interrupted;
    struct sp_registers registers = {0};
    registers.mask = sp_registers_of_context(context, registers.values);
    struct sp_slot slot;
    struct sp_sample_message *sample = sp_begin_sample(&slot, SP_MESSAGE_CPU_SAMPLE, &registers,
                                                       &context->uc_stack, SP_NEVER_WAIT);
    if (!sample)
        return;
    sample->amount = periods;
    sp_syscall(getcpu, &sample->cpu);
    sp_send(&slot);
}

static int *remember_timer(int id)
{
    for (unsigned i = 0; i < MOST_TIMERS; i++) {
        unsigned used = i;
        int unused = TIMER_UNUSED;
        if (__atomic_load_n(&timers[i], __ATOMIC_RELAXED) != TIMER_UNUSED)
            continue;
        __atomic_compare_exchange_n(&timers_used, &used, i + 1, false, __ATOMIC_SEQ_CST,
                                    __ATOMIC_RELAXED);
        if (__atomic_compare_exchange_n(&timers[i], &unused, id + 1, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_RELAXED))
            return &timers[i];
    }
    sp_syscall(timer_delete, id);
    return NULL;
}

static struct timespec timespec_of(uint64_t ns)
{
    return (struct timespec){.tv_sec = ns / SP_NS_PER_SECOND, .tv_nsec = ns % SP_NS_PER_SECOND};
}

void sp_timer_arm(void)
{
    if (!__atomic_load_n(&owns_signal, __ATOMIC_SEQ_CST))
        return;
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID,
        .sigev_signo = TIMER_SIGNAL,
        .sigev_value.sival_ptr = timers,
    };
    *(int *)&event._sigev_un = sp_syscall(gettid);
    int id = 0;
    if (sp_syscall(timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &id) != 0 ||
        !(sp_thread.timer = remember_timer(id))) {
        sp_send_obstacle(SP_OBSTACLE_NO_TIMER);
        return;
    }
    /* A random phase gives short threads their fair chance of a sample. */
    uint64_t period = sp_agent.settings.timer_period_ns;
    uint64_t phase = (sp_agent_clock_ns(CLOCK_MONOTONIC) * 0x9e3779b97f4a7c15 >> 16) % period;
    const struct itimerspec schedule = {timespec_of(period), timespec_of(phase + 1)};
    const uint64_t unblocked = TIMER_SIGNAL_BIT;
    sp_syscall(rt_sigprocmask, SIG_UNBLOCK, &unblocked, NULL, sizeof unblocked);
    sp_thread.next_expiry_ns = sp_agent_clock_ns(CLOCK_THREAD_CPUTIME_ID) + phase + 1;
    sp_syscall(timer_settime, id, 0, &schedule);
    if (!__atomic_load_n(&owns_signal, __ATOMIC_SEQ_CST))
        sp_timer_disarm();
}

uint64_t sp_timer_missed_periods(void)
{
    if (!owns_signal || !sp_thread.next_expiry_ns)
        return 0;
    uint64_t now = sp_agent_clock_ns(CLOCK_THREAD_CPUTIME_ID), due = sp_thread.next_expiry_ns;
    return now < due ? 0 : 1 + (now - due) / sp_agent.settings.timer_period_ns;
}

void sp_timers_forget(void)
{
    sp_thread.timer = NULL;
    memset(timers, TIMER_UNUSED, timers_used * sizeof *timers);
}

static bool is_handler(__sighandler_t handler)
{
    return handler != SIG_DFL && handler != SIG_IGN;
}

static bool install_handler(int flags)
{
    struct sigaction action = {
        .sa_sigaction = take_sample,
        .sa_flags = SA_SIGINFO | SA_RESTART | flags,
    };
    memset(&action.sa_mask, 0xff, sizeof action.sa_mask);
    return libc_sigaction(TIMER_SIGNAL, &action, NULL) == 0;
}

void sp_timers_start(void)
{
    libc_sigaction = sp_find_symbol("sigaction", SP_LAST_LOADED);
    /* On the signal stack if there is one: some runtimes have very small stacks of their own. */
    owns_signal = libc_sigaction && libc_sigaction(TIMER_SIGNAL, NULL, &programs_action) == 0 &&
                  !is_handler(programs_action.sa_handler) && install_handler(SA_ONSTACK);
    if (!owns_signal)
        sp_send_obstacle(SP_OBSTACLE_SIGNAL_TAKEN);
    sp_timer_arm();
}

/* The program wants the signal for itself, and must get none of ours. */
static void give_up_signal(void)
{
    __atomic_store_n(&owns_signal, false, __ATOMIC_SEQ_CST);
    for (int *entry = timers; entry < timers + timers_used; entry++)
        delete_timer(entry, TIMER_DELETED);
    libc_sigaction(TIMER_SIGNAL, &programs_action, NULL);
    if (sp_agent_is_recording())
        sp_send_obstacle(SP_OBSTACLE_SIGNAL_TAKEN);
}

/* Returns false if the call is libc's to make. The agent's handler stays in place of SIG_DFL and
 * SIG_IGN, since it too ignores every signal that is not from its timers. */
static bool stand_in(int number, const struct sigaction *action, struct sigaction *old)
{
    if (number != TIMER_SIGNAL || !owns_signal)
        return false;
    struct sigaction previous = programs_action;
    if (action && !sp_is_own_process())
        return false;
    if (action && is_handler(action->sa_handler)) {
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
    return stand_in(number, &action, &old) ? old.sa_handler : next(number, handler);
}

/* Many programs block every signal in their worker threads. One that picks out the timer's signal
 * means to wait for it. */
static const sigset_t *without_timer_signal(int how, const sigset_t *set, sigset_t *copy)
{
    enum {
        MOST_PICKED_SIGNALS = 8
    };
    if (!owns_signal || !set || how == SIG_UNBLOCK || !(set->__val[0] & TIMER_SIGNAL_BIT))
        return set;
    uint64_t others = set->__val[0];
    for (unsigned i = 0; i < MOST_PICKED_SIGNALS; i++)
        others &= others - 1;
    if (how == SIG_BLOCK && !others && sp_is_own_process()) {
        give_up_signal();
        return set;
    }
    *copy = *set;
    copy->__val[0] &= ~TIMER_SIGNAL_BIT;
    return copy;
}

/* The program's handlers are sampled, or their time would go to the code that they interrupted. But
 * a second signal frame may overflow a small signal stack. Handlers with SA_NODEFER keep their own
 * mask there, as they may leave by a jump that restores none. */
static void adjust_mask(struct sigaction *action)
{
    if (!has_small_signal_stack || !(action->sa_flags & SA_ONSTACK))
        action->sa_mask.__val[0] &= ~TIMER_SIGNAL_BIT;
    else if (!(action->sa_flags & SA_NODEFER))
        action->sa_mask.__val[0] |= TIMER_SIGNAL_BIT;
}

static void allow_for_signal_stack(size_t size)
{
    enum {
        ROOM_FOR_ONE_HANDLER = 8 << 10,
        ROOM_FOR_TWO_HANDLERS = 32 << 10
    };
    if (size < ROOM_FOR_ONE_HANDLER)
        install_handler(0);
    if (size >= ROOM_FOR_TWO_HANDLERS ||
        __atomic_exchange_n(&has_small_signal_stack, true, __ATOMIC_SEQ_CST))
        return;
    /* libc keeps some later numbers for itself, and asking about those would change errno. */
    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction action;
        if (libc_sigaction(number, NULL, &action) == 0 && action.sa_flags & SA_ONSTACK) {
            adjust_mask(&action);
            libc_sigaction(number, &action, NULL);
        }
    }
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
SP_EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    if (stand_in(number, action, old))
        return 0;
    struct sigaction copy;
    if (action && owns_signal) {
        copy = *action;
        adjust_mask(&copy);
        action = &copy;
    }
    return SP_NEXT(sigaction)(number, action, old);
}

SP_EXPORT int sigaltstack(const stack_t *stack, stack_t *old)
{
    if (owns_signal && stack && !(stack->ss_flags & SS_DISABLE) && sp_is_own_process())
        allow_for_signal_stack(stack->ss_size);
    return SP_NEXT(sigaltstack)(stack, old);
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
