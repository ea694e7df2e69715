#include "recorder/library/timers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include "formats/base/clock.h"
#include "formats/base/map.h"
#include "formats/base/vector.h"
#include "recorder/agent/agent.h"
#include "recorder/library/handler.h"

/* A new thread has no timer for up to this long. Its time until then counts as unsampled. */
#define LEAST_INTERVAL_NS (5 * SP_NS_PER_MS)
/* Listing a thread takes about a hundredth of this. */
#define INTERVAL_PER_THREAD_NS (SP_NS_PER_MS / 10)

enum {
    NO_TIMER = -1,
    LISTING_SIZE = 8192,
};

struct timed_thread {
    uint32_t tid;
    int timer;
    uint64_t round; /* the last that listed it */
};

struct sp_thread_timers {
    pthread_t watcher;
    sem_t has_started;
    uint32_t must_stop;     /* a futex */
    struct sp_error *error; /* of the start */

    /* These are the watcher's. */
    int tasks; /* /proc/self/task */
    struct stat tasks_status;
    SP_VECTOR(struct timed_thread) threads;
    struct sp_map places; /* in `threads`, by tid */
    uint64_t round;
    int timer_errnum; /* of the last that could not be made */
};

struct sp_agent sp_agent;

static bool attach_segment(struct sp_channel *channel, int id, size_t size)
{
    void *memory = shmat(id, NULL, 0);
    if ((intptr_t)memory == -1)
        return false;
    madvise(memory, size, MADV_DONTFORK);
    sp_channel_lay_out(channel, memory, size);
    return true;
}

static struct sp_error *join_channel(int id)
{
    sp_agent = (struct sp_agent){.pid = (uint32_t)getpid()};
    sp_send_follow_fork();
    sp_calls_follow_fork();
    if (!attach_segment(&sp_agent.channel, id, SP_NARROW_CHANNEL_SIZE))
        return sp_error_os(errno, "cannot attach sp-rec's shared memory");
    sp_agent.settings = sp_agent.channel.header->settings;
    sp_agent.has_wide_channel = attach_segment(
        &sp_agent.wide_channel, sp_agent.settings.wide_segment_id, SP_WIDE_CHANNEL_SIZE);
    if (sp_syscall(getcpu, NULL) == 0)
        sp_agent.sched_getcpu = sched_getcpu;
    return NULL;
}

/* A message about another thread than the one that sends it. */
static void tell_of(uint32_t tid, enum sp_message_kind kind, uint64_t value)
{
    bool is_task = kind == SP_MESSAGE_THREAD || kind == SP_MESSAGE_THREAD_EXIT;
    size_t size = is_task ? sizeof(struct sp_task_message) : sizeof(struct sp_value_message);
    struct sp_slot slot;
    struct sp_message *header = sp_begin_message(&slot, kind, size, SP_WAIT_FOR_READER);
    if (!header)
        return;
    header->tid = tid;
    if (is_task)
        *(struct sp_task_message *)header = (struct sp_task_message){.header = *header};
    else
        ((struct sp_value_message *)header)->value = value;
    sp_send(&slot);
}

static int start_timer(struct sp_thread_timers *self, uint32_t tid)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SP_UNBLOCKABLE_SIGNAL};
    event._sigev_un._tid = (pid_t)tid;
    int timer = NO_TIMER;
    long result = sp_syscall(timer_create, sp_clock_of_thread(tid), &event, &timer);
    if (result < 0) {
        self->timer_errnum = (int)-result;
        tell_of(tid, SP_MESSAGE_NO_TIMER, 0);
        return NO_TIMER;
    }
    const struct itimerspec schedule = sp_timer_schedule();
    sp_syscall(timer_settime, timer, 0, &schedule);
    return timer;
}

static struct sp_error *note_listed_thread(struct sp_thread_timers *self, uint32_t tid)
{
    const struct sp_map_entry *place = sp_map_find(&self->places, tid);
    if (place) {
        self->threads.items[place->value].round = self->round;
        return NULL;
    }
    uint64_t clock_ns = sp_agent_clock_ns(sp_clock_of_thread(tid));
    SP_TRY(sp_vector_reserve(&self->threads, 1));
    SP_TRY(sp_map_set(&self->places, tid, self->threads.count));
    tell_of(tid, SP_MESSAGE_THREAD_SO_FAR, clock_ns);
    /* sp-rec has found those of the first round itself. */
    if (self->round > 0)
        tell_of(tid, SP_MESSAGE_THREAD, 0);
    return sp_vector_push(&self->threads,
                          (struct timed_thread){tid, start_timer(self, tid), self->round});
}

static void delete_timer(const struct timed_thread *thread)
{
    if (thread->timer != NO_TIMER)
        sp_syscall(timer_delete, thread->timer);
}

static void forget_ended_threads(struct sp_thread_timers *self)
{
    for (size_t i = self->threads.count; i-- > 0;) {
        struct timed_thread *thread = &self->threads.items[i];
        /* A listing can miss a thread while another one ends. */
        if (thread->round == self->round ||
            sp_syscall(tgkill, sp_agent.pid, thread->tid, 0) != -ESRCH)
            continue;
        delete_timer(thread);
        tell_of(thread->tid, SP_MESSAGE_THREAD_EXIT, 0);
        const struct timed_thread last = self->threads.items[--self->threads.count];
        sp_map_find(&self->places, last.tid)->value = i;
        sp_map_remove(&self->places, thread->tid);
        *thread = last;
    }
}

static struct sp_error *review_threads(struct sp_thread_timers *self)
{
    /* Not readdir, as a DIR cannot be freed without closing its descriptor. */
    _Alignas(struct dirent64) char listing[LISTING_SIZE];
    lseek(self->tasks, 0, SEEK_SET);
    for (ssize_t size; (size = getdents64(self->tasks, listing, sizeof listing)) > 0;) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(listing + at);
            uint32_t tid = (uint32_t)strtoul(entry->d_name, NULL, 10);
            if (tid)
                SP_TRY(note_listed_thread(self, tid));
            at += entry->d_reclen;
        }
    }
    forget_ended_threads(self);
    self->round++;
    return NULL;
}

static struct sp_error *begin_sampling(struct sp_thread_timers *self)
{
    self->tasks = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (self->tasks < 0 || fstat(self->tasks, &self->tasks_status) != 0)
        return sp_error_os(errno, "cannot list the threads in /proc");
    SP_TRY(sp_handler_install());
    tell_of(sp_agent.pid, SP_MESSAGE_PROCESS_SO_FAR, sp_agent_clock_ns(CLOCK_PROCESS_CPUTIME_ID));
    SP_TRY(review_threads(self));
    /* sp-rec cannot read them if the program has changed its user. */
    sp_send_maps();
    SP_FOR_EACH (thread, &self->threads)
        if (thread->timer != NO_TIMER)
            return NULL;
    return sp_error_os(self->timer_errnum, "cannot create a timer to sample with");
}

/* After a closefrom, the number may be that of one of the program's own files. */
static bool has_task_directory(const struct sp_thread_timers *self)
{
    struct stat status;
    return fstat(self->tasks, &status) == 0 && status.st_dev == self->tasks_status.st_dev &&
           status.st_ino == self->tasks_status.st_ino;
}

/* A process whose main thread has called pthread_exit ends with its last thread, which the watcher
 * must not put off. The main thread stays listed, but has no executable any more. */
static bool is_last_thread(const struct sp_thread_timers *self)
{
    /* The directory has a link for each thread, and two more. Unlike a listing, that is exact. */
    const nlink_t with_two_threads = 4;
    struct stat status;
    char byte;
    return readlink("/proc/self/exe", &byte, 1) < 0 && errno == ENOENT &&
           fstat(self->tasks, &status) == 0 && status.st_nlink == with_two_threads;
}

/* Returns false when it is time to stop. */
static bool await_next_round(struct sp_thread_timers *self)
{
    uint64_t interval_ns = SP_MAX(LEAST_INTERVAL_NS, self->threads.count * INTERVAL_PER_THREAD_NS);
    const struct timespec interval = sp_timespec_of(interval_ns);
    sp_syscall(futex, &self->must_stop, FUTEX_WAIT_PRIVATE, 0, &interval);
    return !__atomic_load_n(&self->must_stop, __ATOMIC_SEQ_CST) &&
           sp_channel_has_reader(&sp_agent.channel) && has_task_directory(self) &&
           !is_last_thread(self);
}

static void *watch_threads(void *argument)
{
    struct sp_thread_timers *self = argument;
    prctl(PR_SET_NAME, "spoolprof");
    self->error = begin_sampling(self);
    bool is_sampling = !self->error;
    sem_post(&self->has_started);
    /* Without memory, a thread only gets its timer later. */
    while (is_sampling && await_next_round(self))
        sp_error_destroy(review_threads(self));
    SP_FOR_EACH (thread, &self->threads)
        delete_timer(thread);
    if (is_sampling)
        sp_send_maps();
    return NULL;
}

static void release(struct sp_thread_timers *self)
{
    /* A thread that a debugger holds inside the handler still needs the memory. */
    if (sp_handler_remove()) {
        if (sp_agent.wide_channel.header)
            shmdt(sp_agent.wide_channel.header);
        if (sp_agent.channel.header)
            shmdt(sp_agent.channel.header);
    }
    if (has_task_directory(self))
        close(self->tasks);
    sp_vector_free(&self->threads);
    sp_map_free(&self->places);
    sp_error_destroy(self->error);
    free(self);
}

static struct sp_error *start_watcher(struct sp_thread_timers *self)
{
    /* The program's signals are for its own threads. */
    sigset_t all, earlier;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &earlier);
    int errnum = pthread_create(&self->watcher, NULL, watch_threads, self);
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
    if (errnum)
        return sp_error_os(errnum, "cannot start the thread that arms the timers");
    TEMP_FAILURE_RETRY(sem_wait(&self->has_started));
    if (self->error)
        pthread_join(self->watcher, NULL);
    return SP_TAKE(self->error);
}

struct sp_error *sp_thread_timers_start(int channel_id, struct sp_thread_timers **timers)
{
    struct sp_thread_timers *self = calloc(1, sizeof *self);
    SP_TRY_ALLOC(self);
    self->tasks = -1;
    sem_init(&self->has_started, 0, 0);
    struct sp_error *error = join_channel(channel_id);
    if (!error)
        error = start_watcher(self);
    if (error)
        release(SP_TAKE(self));
    *timers = self;
    return error;
}

void sp_thread_timers_stop(struct sp_thread_timers *timers)
{
    if (!timers)
        return;
    __atomic_store_n(&timers->must_stop, true, __ATOMIC_SEQ_CST);
    sp_syscall(futex, &timers->must_stop, FUTEX_WAKE_PRIVATE, 1);
    pthread_join(timers->watcher, NULL);
    release(timers);
}
