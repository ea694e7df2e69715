#include "recorder/backend/preload/link.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "formats/base/clock.h"
#include "recorder/agent/program.h"

static void wake(uint32_t *futex)
{
    syscall(SYS_futex, futex, FUTEX_WAKE, INT_MAX, NULL);
}

/* Has the kernel mark the header's `reader` when this thread ends. The list that the kernel follows
 * for that stays in private memory. */
static void pledge_life(struct sp_agent_link *link)
{
    uint32_t *reader = &link->channel.header->reader;
    link->robust_entry.next = &link->robust_list.list;
    link->robust_list = (struct robust_list_head){
        .list.next = &link->robust_entry,
        .futex_offset = (long)((uintptr_t)reader - (uintptr_t)&link->robust_entry),
    };
    syscall(SYS_set_robust_list, &link->robust_list, sizeof link->robust_list);
    __atomic_store_n(reader, syscall(SYS_gettid), __ATOMIC_SEQ_CST);
    wake(reader);
}

static void *listen_to_doorbell(void *context)
{
    struct sp_agent_link *link = context;
    uint32_t *doorbell = &link->channel.header->doorbell;
    pledge_life(link);
    while (!__atomic_load_n(&link->must_stop, __ATOMIC_SEQ_CST)) {
        uint32_t rung = __atomic_load_n(doorbell, __ATOMIC_SEQ_CST);
        if (rung)
            eventfd_write(link->wake_fd, 1);
        /* The limit covers a bell that is answered and rung again before the wait begins. */
        const struct timespec limit = {.tv_nsec = (rung ? 5 : 500) * SP_NS_PER_MS};
        syscall(SYS_futex, doorbell, FUTEX_WAIT, rung, &limit);
    }
    return NULL;
}

static struct sp_error *start_listener(struct sp_agent_link *link)
{
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int error = pthread_create(&link->listener, NULL, listen_to_doorbell, link);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    link->is_listening = !error;
    if (error)
        return sp_error_os(error, "cannot start the thread that listens to the agent");
    /* If sp-rec were killed before the pledge, a program would wait for it for ever. */
    uint32_t *reader = &link->channel.header->reader;
    while (!__atomic_load_n(reader, __ATOMIC_SEQ_CST))
        syscall(SYS_futex, reader, FUTEX_WAIT, 0, NULL);
    return NULL;
}

static struct sp_error *create_segment(struct sp_channel *channel, int size, int *id)
{
    *id = shmget(IPC_PRIVATE, size, IPC_CREAT | 0600);
    void *memory = *id < 0 ? NULL : shmat(*id, NULL, 0);
    int errnum = errno;
    /* It now goes when its last user does, and until then Linux still lets others attach it. */
    if (*id >= 0)
        shmctl(*id, IPC_RMID, NULL);
    if (!memory || (intptr_t)memory == -1)
        return sp_error_remedy(
            sp_error_os(errnum, "cannot get %d MiB of System V shared memory for the agent",
                        size >> 20),
            "see the limits that `ipcs -l` shows, and `ulimit -v`");
    sp_channel_lay_out(channel, memory, size);
    return NULL;
}

/* 0 where the inode tells nothing: gVisor gives a new one at every look. */
static uint32_t find_pid_namespace(void)
{
    struct stat first, second;
    if (stat("/proc/self/ns/pid", &first) != 0 || stat("/proc/self/ns/pid", &second) != 0)
        return 0;
    if (first.st_ino == second.st_ino)
        return first.st_ino;
    return 0;
}

struct sp_error *sp_agent_link_open(struct sp_agent_link *link, struct sp_channel_settings settings)
{
    *link = (struct sp_agent_link){.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (link->wake_fd < 0)
        return sp_error_os(errno, "eventfd");
    if (getrandom(&link->cookie, sizeof link->cookie, 0) != sizeof link->cookie)
        return sp_error_os(errno, "getrandom");
    SP_TRY(create_segment(&link->channel, SP_NARROW_CHANNEL_SIZE, &link->segment_id));
    settings.wide_segment_id = -1;
    /* The programs inherit such a limit, so they would not map it. */
    if (!sp_has_tight_memory())
        SP_TRY(
            create_segment(&link->wide_channel, SP_WIDE_CHANNEL_SIZE, &settings.wide_segment_id));
    settings.cookie = link->cookie;
    settings.pid_namespace = find_pid_namespace();
    settings.signal_frame_size = getauxval(AT_MINSIGSTKSZ);
    link->channel.header->settings = settings;
    if (link->wide_channel.header)
        link->wide_channel.header->settings = settings;
    link->channel.header->paused = settings.pausing;
    return start_listener(link);
}

void sp_agent_link_begin_drain(struct sp_agent_link *link)
{
    eventfd_t rings;
    __atomic_store_n(&link->channel.header->doorbell, 0, __ATOMIC_SEQ_CST);
    eventfd_read(link->wake_fd, &rings);
}

void sp_agent_link_end_drain(struct sp_agent_link *link)
{
    __atomic_fetch_add(&link->channel.header->drains, 1, __ATOMIC_SEQ_CST);
    wake(&link->channel.header->drains);
}

void sp_agent_link_hang_up(struct sp_agent_link *link)
{
    if (!link->is_listening)
        return;
    struct sp_channel_header *header = link->channel.header;
    __atomic_store_n(&link->must_stop, true, __ATOMIC_SEQ_CST);
    __atomic_fetch_add(&header->doorbell, 1, __ATOMIC_SEQ_CST);
    wake(&header->doorbell);
    pthread_join(link->listener, NULL);
    link->is_listening = false;
    __atomic_store_n(&header->reader, FUTEX_OWNER_DIED, __ATOMIC_SEQ_CST);
    wake(&header->drains);
}

void sp_agent_link_close(struct sp_agent_link *link)
{
    sp_agent_link_hang_up(link);
    if (link->channel.header)
        shmdt(SP_TAKE(link->channel.header));
    if (link->wide_channel.header)
        shmdt(SP_TAKE(link->wide_channel.header));
    if (link->wake_fd >= 0)
        close(SP_TAKE_FD(link->wake_fd));
}
