#include "recorder/cli/relay.h"

#include "formats/base/clock.h"
#include "recorder/target/proc.h"

/* Signals that come this close together count as one sending. */
#define SENDING_NS (40 * SP_NS_PER_MS)
/* On a busy machine it takes longer: until the sender sleeps, or has run for this long. */
#define SENDING_CPU_TIME_NS (10 * SP_NS_PER_MS)
#define LONGEST_SENDING_NS (2 * SP_NS_PER_SECOND)

enum {
    CHECK_INTERVAL_MS = 5
};

struct sp_error *sp_relay_start(struct sp_relay *relay, pid_t command, char *const *words)
{
    relay->command = command;
    SP_TRY(sp_witness_start(&relay->witnesses[SP_INNER_WITNESS], words, false));
    return sp_witness_start(&relay->witnesses[SP_OUTER_WITNESS], words, true);
}

static uint64_t cpu_time_of(pid_t process)
{
    clockid_t clock;
    struct timespec time;
    if (!process || clock_getcpuclockid(process, &clock) || clock_gettime(clock, &time))
        return 0;
    return sp_timespec_ns(time);
}

static bool may_still_be_sending(const struct sp_held_signal *signal)
{
    uint64_t waited_ns = sp_clock_ns(CLOCK_MONOTONIC) - signal->received_ns;
    if (waited_ns < SENDING_NS)
        return true;
    uint32_t sender = (uint32_t)signal->sender;
    struct sp_task_status status;
    if (waited_ns > LONGEST_SENDING_NS || !sender || !sp_proc_task_status(sender, sender, &status))
        return false;
    return (status.state == 'R' || status.state == 'D') &&
           cpu_time_of(signal->sender) - signal->sender_cpu_time_ns < SENDING_CPU_TIME_NS;
}

/* Several of a real-time signal queue up, where those of another would merge. */
static bool is_queued(int number)
{
    return number >= SIGRTMIN;
}

static bool has_seen(struct sp_witness *witness, const struct sp_held_signal *signal)
{
    sp_witness_question(witness);
    bool is_recent = witness->seen_ns[signal->number] + SENDING_NS >= signal->burst_ns;
    if (!is_queued(signal->number))
        return is_recent;
    unsigned *unmatched = &witness->unmatched[signal->number];
    if (!is_recent)
        *unmatched = 0;
    if (!*unmatched)
        return false;
    --*unmatched;
    return true;
}

/* Without us the command would have led the job, and a group of its own would have been the job. */
static void signal_job(pid_t command, int number)
{
    if (getpgid(command) == command)
        killpg(command, number);
    else
        kill(command, number);
}

static void deliver(struct sp_relay *relay, const struct sp_held_signal *signal)
{
    if (!relay->command || signal->sender == relay->command)
        return;
    struct sp_witness *inner = &relay->witnesses[SP_INNER_WITNESS];
    if (!has_seen(inner, signal)) {
        if (signal->has_value)
            sigqueue(relay->command, signal->number, signal->value);
        else
            kill(relay->command, signal->number);
        return;
    }
    if (has_seen(&relay->witnesses[SP_OUTER_WITNESS], signal) ||
        getpgid(relay->command) == getpgrp())
        return;
    /* `timeout` signals us and then our group, which is one sending. */
    if (!is_queued(signal->number) &&
        relay->passed_ns[signal->number] == inner->seen_ns[signal->number])
        return;
    relay->passed_ns[signal->number] = inner->seen_ns[signal->number];
    signal_job(relay->command, signal->number);
}

/* Returns its number. */
static int deliver_oldest(struct sp_relay *relay)
{
    struct sp_held_signal signal = relay->held[0];
    relay->held_count--;
    memmove(relay->held, relay->held + 1, relay->held_count * sizeof *relay->held);
    deliver(relay, &signal);
    return signal.number;
}

static void drop_held(struct sp_relay *relay, int number)
{
    size_t kept = 0;
    for (size_t i = 0; i < relay->held_count; i++)
        if (relay->held[i].number != number)
            relay->held[kept++] = relay->held[i];
    relay->held_count = kept;
}

/* On a busy machine, a witness may tell of queued signals long before we get to read them. */
static uint64_t start_of_burst(const struct sp_relay *relay, int number, uint64_t now_ns)
{
    if (!is_queued(number))
        return now_ns;
    for (size_t i = 0; i < relay->held_count; i++)
        if (relay->held[i].number == number)
            return relay->held[i].burst_ns;
    return sigismember(&relay->unread, number) ? relay->heard_ns : now_ns;
}

void sp_relay_receive(struct sp_relay *relay, const struct signalfd_siginfo *info)
{
    /* As in the kernel, each of these two cancels the other. */
    if (info->ssi_signo == SIGCONT)
        drop_held(relay, SIGTSTP);
    if (info->ssi_signo == SIGTSTP)
        drop_held(relay, SIGCONT);
    if (relay->held_count == SP_COUNT_OF(relay->held))
        deliver_oldest(relay);
    uint64_t now_ns = sp_clock_ns(CLOCK_MONOTONIC);
    uint64_t burst_ns = start_of_burst(relay, (int)info->ssi_signo, now_ns);
    relay->held[relay->held_count++] = (struct sp_held_signal){
        .number = (int)info->ssi_signo,
        .sender = (pid_t)info->ssi_pid,
        .has_value = info->ssi_code == SI_QUEUE,
        .value.sival_ptr = (void *)(uintptr_t)info->ssi_ptr,
        .received_ns = now_ns,
        .burst_ns = burst_ns,
        .sender_cpu_time_ns = cpu_time_of((pid_t)info->ssi_pid),
    };
}

int sp_relay_prepare_poll(const struct sp_relay *relay, struct pollfd fds[SP_WITNESSES])
{
    for (size_t i = 0; i < SP_WITNESSES; i++) {
        const struct sp_witness *witness = &relay->witnesses[i];
        fds[i] = (struct pollfd){.fd = witness->pid ? witness->fd : -1, .events = POLLIN};
    }
    return relay->held_count ? CHECK_INTERVAL_MS : -1;
}

bool sp_relay_pass_on(struct sp_relay *relay)
{
    relay->heard_ns = sp_clock_ns(CLOCK_MONOTONIC);
    for (size_t i = 0; i < SP_WITNESSES; i++)
        sp_witness_listen(&relay->witnesses[i]);
    sigpending(&relay->unread);
    while (relay->held_count && !may_still_be_sending(&relay->held[0]))
        if (deliver_oldest(relay) == SIGTSTP)
            return true;
    return false;
}

void sp_relay_undo_suspension(const struct sp_relay *relay)
{
    if (relay->command && getpgid(relay->command) != getpgrp())
        signal_job(relay->command, SIGCONT);
}

void sp_relay_stop(struct sp_relay *relay)
{
    relay->command = 0;
    for (size_t i = 0; i < SP_WITNESSES; i++)
        sp_witness_stop(&relay->witnesses[i]);
}
