/* Putting messages into the channel. */
#include "formats/base/clock.h"
#include "recorder/agent/agent.h"

enum {
    LONGEST_TEXT = 1024,
    NAP_MS = 25,
    BRIEF_WAIT_MS = 500
};

/* The count of drains, plus one, at which a brief wait last ran out. */
static uint64_t stalled_at;
/* How many messages are being written to the wide channel. */
static unsigned wide_writers;

uint64_t sp_agent_clock_ns(clockid_t clock)
{
    struct timespec now = {0};
    /* libc's is faster, but with some clock sources it makes the system call too. */
    if (clock == CLOCK_MONOTONIC && sp_agent.clock_gettime && sp_may_call(SP_CALL(clock_gettime)))
        sp_agent.clock_gettime(clock, &now);
    else
        sp_syscall(clock_gettime, clock, &now);
    return sp_timespec_ns(now);
}

static void ring_doorbell(void)
{
    uint32_t *doorbell = &sp_agent.channel.header->doorbell;
    if (!__atomic_exchange_n(doorbell, 1, __ATOMIC_SEQ_CST))
        sp_syscall(futex, doorbell, FUTEX_WAKE, 1);
}

static uint32_t count_drains(void)
{
    return __atomic_load_n(&sp_agent.channel.header->drains, __ATOMIC_ACQUIRE);
}

/* Returns whether there has been a drain since the count was `seen`. */
static bool await_drain(uint32_t seen, enum sp_when_full when_full)
{
    ring_doorbell();
    if (when_full == SP_NEVER_WAIT || (when_full == SP_WAIT_BRIEFLY && stalled_at == seen + 1ul))
        return false;
    uint64_t end_ns = sp_agent_clock_ns(CLOCK_MONOTONIC) + BRIEF_WAIT_MS * SP_NS_PER_MS;
    while (count_drains() == seen) {
        if (!sp_channel_has_reader(&sp_agent.channel) || !sp_may_call(SP_VITAL_CALLS))
            return false;
        if (when_full == SP_WAIT_BRIEFLY && sp_agent_clock_ns(CLOCK_MONOTONIC) > end_ns) {
            stalled_at = seen + 1ul;
            return false;
        }
        struct timespec nap = {.tv_nsec = NAP_MS * SP_NS_PER_MS};
        sp_syscall(futex, &sp_agent.channel.header->drains, FUTEX_WAIT, seen, &nap);
    }
    return true;
}

void sp_await_introduction(void)
{
    /* The first drain may have been under way already. */
    for (unsigned i = 0; i < 2 && sp_agent.pid_namespace; i++)
        await_drain(count_drains(), SP_WAIT_BRIEFLY);
}

static enum sp_loss loss_of(enum sp_message_kind kind)
{
    switch (kind) {
    case SP_MESSAGE_CPU_SAMPLE:
    case SP_MESSAGE_HEAP_SAMPLE:
        return SP_LOSS_SAMPLE;
    case SP_MESSAGE_FREE:
    case SP_MESSAGE_RESIZING:
    case SP_MESSAGE_RESIZED:
    case SP_MESSAGE_KEPT:
        return SP_LOSS_FREE;
    case SP_MESSAGE_REGION_BEGIN:
    case SP_MESSAGE_REGION_END:
        return SP_LOSS_REGION;
    case SP_MESSAGE_CLOCK:
        return SP_LOSS_CLOCK;
    default:
        return SP_LOSS_LIFECYCLE;
    }
}

void sp_count_loss(enum sp_message_kind kind)
{
    __atomic_fetch_add(&sp_agent.channel.header->losses[loss_of(kind)], 1, __ATOMIC_RELAXED);
}

static bool claim(enum sp_pool pool, size_t size, uint32_t tid, struct sp_slot *slot)
{
    uint32_t owner = sp_agent.pid_namespace ? 0 : tid;
    __atomic_fetch_add(&wide_writers, 1, __ATOMIC_SEQ_CST);
    bool is_wide = __atomic_load_n(&sp_agent.has_wide_channel, __ATOMIC_SEQ_CST);
    const struct sp_channel *channel = is_wide ? &sp_agent.wide_channel : &sp_agent.channel;
    bool is_claimed = sp_channel_claim(channel, pool, size, owner, slot);
    if (!is_wide || !is_claimed)
        __atomic_fetch_sub(&wide_writers, 1, __ATOMIC_SEQ_CST);
    return is_claimed;
}

void sp_leave_wide_channel(void)
{
    if (__atomic_exchange_n(&sp_agent.has_wide_channel, false, __ATOMIC_SEQ_CST) &&
        sp_await_zero(&wide_writers))
        sp_syscall(shmdt, sp_agent.wide_channel.header);
}

void sp_send_follow_fork(void)
{
    wide_writers = 0;
}

static void *begin_message_of(uint32_t tid, struct sp_slot *slot, enum sp_message_kind kind,
                              size_t size, enum sp_when_full when_full)
{
    enum sp_pool pool = loss_of(kind) == SP_LOSS_LIFECYCLE ? SP_POOL_LIFECYCLE : SP_POOL_SMALL;
    for (uint32_t seen = count_drains(); !claim(pool, size, tid, slot); seen = count_drains())
        if (!await_drain(seen, when_full)) {
            sp_count_loss(kind);
            return NULL;
        }
    *(struct sp_message *)slot->message = (struct sp_message){
        .kind = kind,
        .size = size,
        .pid = sp_agent.pid,
        .tid = tid,
        .pid_namespace = sp_agent.pid_namespace,
    };
    return slot->message;
}

void *sp_begin_message(struct sp_slot *slot, enum sp_message_kind kind, size_t size,
                       enum sp_when_full when_full)
{
    if (!sp_thread.tid)
        sp_thread.tid = sp_syscall(gettid);
    return begin_message_of(sp_thread.tid, slot, kind, size, when_full);
}

void sp_send(const struct sp_slot *slot)
{
    ((struct sp_message *)slot->message)->time_ns = sp_agent_clock_ns(CLOCK_MONOTONIC);
    sp_channel_commit(&sp_agent.channel, slot);
    if ((uintptr_t)slot->message - (uintptr_t)sp_agent.channel.header >= SP_NARROW_CHANNEL_SIZE)
        __atomic_fetch_sub(&wide_writers, 1, __ATOMIC_SEQ_CST);
    if (slot->wants_drain)
        ring_doorbell();
}

void sp_send_child(enum sp_message_kind kind, uint32_t pid, uint64_t cpu_time_ns)
{
    struct sp_slot slot;
    struct sp_child_message *message =
        begin_message_of(sp_agent.pid, &slot, kind, sizeof *message, SP_WAIT_BRIEFLY);
    if (!message)
        return;
    message->pid = pid;
    message->cpu_time_ns = cpu_time_ns;
    sp_send(&slot);
}

void sp_send_clock(uint32_t tid, enum sp_when_full when_full)
{
    struct timespec time = {0};
    if (tid == sp_thread.tid)
        sp_syscall(clock_gettime, CLOCK_THREAD_CPUTIME_ID, &time);
    else
        sp_syscall(read_others_clock, sp_clock_of_thread(tid), &time);
    struct sp_slot slot;
    struct sp_value_message *message =
        begin_message_of(tid, &slot, SP_MESSAGE_CLOCK, sizeof *message, when_full);
    if (!message)
        return;
    message->value = sp_timespec_ns(time);
    sp_send(&slot);
}

bool sp_send_value(enum sp_message_kind kind, uint64_t value, const char *text,
                   enum sp_when_full when_full)
{
    size_t length = text ? strnlen(text, LONGEST_TEXT) : 0;
    struct sp_slot slot;
    struct sp_value_message *message =
        sp_begin_message(&slot, kind, sizeof *message + length, when_full);
    if (!message)
        return false;
    message->value = value;
    if (length)
        memcpy(message->text, text, length);
    sp_send(&slot);
    return true;
}
