/* Sees a program's seccomp filters before the kernel does, and hands what they forbid on to the
 * programs that inherit them. */
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "recorder/agent/agent.h"
#include "recorder/agent/lines.h"

static unsigned known_filters;

static char *put_hex(char *out, uint64_t value, unsigned digits)
{
    for (unsigned i = digits; i-- > 0; value /= 16)
        out[i] = "0123456789abcdef"[value % 16];
    return out + digits + 1;
}

/* The environment's copy is for `system`, `popen` and raw calls of exec. Its fields have fixed
 * widths, so that it can be changed in place. */
static void publish_filters(void)
{
    char *value = (char *)sp_environment_value(environ, SP_CHANNEL_VARIABLE);
    char *count = put_hex(sp_agent.address, sp_forbidden_calls(), SP_FORBIDDEN_CALLS_DIGITS);
    put_hex(count, known_filters, SP_FILTER_COUNT_DIGITS);
    if (value && value == sp_agent.inherited_address && sp_is_same_channel(value, sp_agent.address))
        memcpy(value, sp_agent.address, SP_SANDBOX_FIELDS_SIZE);
}

bool sp_sandbox_start(const char **address)
{
    sp_forbid_calls(sp_take_number(address, 16));
    known_filters = sp_take_number(address, 16);
    /* The loader has just opened and read files too. One filter more than is known of was installed
     * where no agent could see it, as by a static program, and may forbid anything. */
    if (!sp_may_call(SP_STARTING_CALLS) || sp_count_filters() > known_filters)
        sp_forbid_calls(SP_ALL_CALLS);
    return sp_may_call(SP_STARTING_CALLS);
}

/* Winds up whatever could not go on without the calls, while they can still be made. */
static void prepare_for(uint64_t calls)
{
    calls &= ~sp_forbidden_calls();
    if (calls && sp_agent_is_recording() && sp_is_own_process()) {
        if (sp_agent.settings.timer_period_ns)
            sp_send_maps();
        if (calls & SP_VITAL_CALLS)
            sp_send_obstacle(SP_OBSTACLE_SANDBOX);
        else if (calls & SP_TIMER_CALLS && sp_agent.settings.timer_period_ns)
            sp_send_obstacle(SP_OBSTACLE_SANDBOXED_TIMER);
        if (calls & SP_TIMER_CALLS)
            sp_timers_stop();
    }
    sp_forbid_calls(calls);
}

/* libc's own are variadic, and take this many arguments whether or not they were given. */
typedef long call_function(long first, long a, long b, long c, long d, long e, long f);

static __attribute__((noinline)) long enter_sandbox(call_function *next, const long call[static 7],
                                                    const struct sock_fprog *filter)
{
    if (sp_agent.channel.header)
        prepare_for(filter ? sp_calls_forbidden_by(filter) : SP_ALL_CALLS);
    long result = next(call[0], call[1], call[2], call[3], call[4], call[5], call[6]);
    if (sp_agent.channel.header && (int)result >= 0) {
        __atomic_fetch_add(&known_filters, 1, __ATOMIC_RELAXED);
        publish_filters();
    }
    return result;
}

/* Programs ask whether the kernel has filters by installing none. */
static bool is_filter(long address)
{
    const struct sock_fprog *filter = (void *)address;
    return filter && filter->filter && filter->len;
}

static __attribute__((noinline)) long set_mode(call_function *next, const long call[static 7],
                                               long mode, long filter)
{
    if (mode == SECCOMP_MODE_STRICT)
        return enter_sandbox(next, call, NULL);
    if (mode == SECCOMP_MODE_FILTER && is_filter(filter))
        return enter_sandbox(next, call, (void *)filter);
    return next(call[0], call[1], call[2], call[3], call[4], call[5], call[6]);
}

static call_function *next_function(call_function **cache, const char *name)
{
    if (!*cache)
        *cache = sp_find_symbol(name, SP_AFTER_AGENT);
    return *cache;
}

SP_EXPORT long sp_prctl(long option, long a, long b, long c, long d) __asm__("prctl");
long sp_prctl(long option, long a, long b, long c, long d)
{
    static call_function *cache;
    call_function *next = next_function(&cache, "prctl");
    if ((int)option == PR_SET_SECCOMP)
        return set_mode(next, (long[7]){option, a, b, c, d}, (int)a, b);
    return next(option, a, b, c, d, 0, 0);
}

static long mode_of_operation(unsigned operation, unsigned flags)
{
    /* libseccomp probes with flags that strict mode refuses. */
    if (operation == SECCOMP_SET_MODE_STRICT && !flags)
        return SECCOMP_MODE_STRICT;
    return operation == SECCOMP_SET_MODE_FILTER ? SECCOMP_MODE_FILTER : SECCOMP_MODE_DISABLED;
}

static call_function *next_syscall;

static __attribute__((noinline)) long make_watched_call(long number, long a, long b, long c, long d,
                                                        long e, long f)
{
    call_function *next = next_function(&next_syscall, "syscall");
    const long call[] = {number, a, b, c, d, e, f};
    switch (number) {
    case SYS_seccomp:
        return set_mode(next, call, mode_of_operation(a, b), c);
    case SYS_prctl:
        return set_mode(next, call, (int)a == PR_SET_SECCOMP ? (int)b : SECCOMP_MODE_DISABLED, c);
    case SYS_sigaltstack:
        return sigaltstack((void *)a, (void *)b);
    default:
        return sp_lock_all_memory((int)a);
    }
}

/* It ends in a tail call, since a call such as clone may return on another stack. */
SP_EXPORT call_function sp_raw_call __asm__("syscall");
long sp_raw_call(long number, long a, long b, long c, long d, long e, long f)
{
    if (number == SYS_seccomp || number == SYS_prctl || number == SYS_sigaltstack ||
        number == SYS_mlockall)
        return make_watched_call(number, a, b, c, d, e, f);
    return next_function(&next_syscall, "syscall")(number, a, b, c, d, e, f);
}
