/* Follows threads, to learn where their stacks are and to give each a timer. */
#include <limits.h>
#include <sys/resource.h>
#include <threads.h>

#include "recorder/agent/agent.h"

enum {
    MOST_STARTING_THREADS = 256,
    USUAL_STACK_SIZE = 8 << 20
};

/* What a new thread needs from its creator. */
struct launch {
    bool in_use;
    uint32_t parent_tid;
    void *(*routine)(void *);
    void *argument;
    size_t stack_size;
};

static struct launch launches[MOST_STARTING_THREADS];

static pthread_key_t exit_key;
static __typeof__(pthread_setspecific) *set_specific;

static void watch_for_exit(void)
{
    if (set_specific)
        set_specific(exit_key, &sp_thread);
}

static void end_thread(void *unused)
{
    (void)unused;
    /* Asking to be called again puts this after the program's own destructors. */
    if (++sp_thread.exit_rounds < PTHREAD_DESTRUCTOR_ITERATIONS) {
        watch_for_exit();
        return;
    }
    sp_timer_disarm();
    if (sp_agent_is_recording())
        sp_send_task(SP_MESSAGE_THREAD_EXIT, 0, 0);
    sp_sampler_end();
}

/* Only the upper half is vouched for: how much of the size went to thread-local storage, or to the
 * arguments, is not known. Deeper stacks are copied by the kernel. */
static void set_stack(uintptr_t top, size_t size)
{
    sp_thread.stack_low = top - size / 2;
    sp_thread.stack_top = top;
}

void sp_threads_start(uintptr_t main_stack_top)
{
    struct rlimit limit = {0};
    sp_syscall(prlimit64, 0, RLIMIT_STACK, NULL, &limit);
    size_t size = SP_MIN(limit.rlim_cur, USUAL_STACK_SIZE);
    if (main_stack_top - (uintptr_t)&limit < size)
        set_stack(main_stack_top, size);

    __typeof__(pthread_key_create) *create = sp_find_symbol("pthread_key_create", SP_LAST_LOADED);
    if (create && create(&exit_key, end_thread) == 0)
        set_specific = sp_find_symbol("pthread_setspecific", SP_LAST_LOADED);
    watch_for_exit();
}

static __attribute__((noinline)) void begin_thread(struct launch *launch)
{
    /* Above this frame are only libc's few, and then its thread descriptor. */
    enum {
        LIBC_FRAMES = 1024
    };
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    uintptr_t descriptor = (uintptr_t)SP_NEXT(pthread_self)();
    if (descriptor > frame)
        set_stack(SP_MIN(frame + LIBC_FRAMES, descriptor), launch->stack_size);
    uint32_t parent_tid = launch->parent_tid;
    __atomic_store_n(&launch->in_use, false, __ATOMIC_RELEASE);
    watch_for_exit();
    if (!sp_agent_is_recording())
        return;
    sp_send_task(SP_MESSAGE_THREAD, sp_agent.pid, parent_tid);
    sp_timer_arm();
}

/* It ends in a tail call, so the program's own backtraces do not change. */
static void *run_thread(void *context)
{
    const struct launch *launch = context;
    void *(*routine)(void *) = launch->routine, *argument = launch->argument;
    begin_thread(context);
    return routine(argument);
}

static size_t stack_size_of(const pthread_attr_t *attributes)
{
    pthread_attr_t defaults;
    size_t size = 0;
    if (attributes || SP_NEXT(pthread_attr_init)(&defaults) == 0)
        SP_NEXT(pthread_attr_getstacksize)(attributes ? attributes : &defaults, &size);
    return size;
}

/* NULL if so many threads are starting that this one must go unseen. */
static struct launch *plan_launch(void *routine, void *argument, const pthread_attr_t *attributes)
{
    enum {
        MOST_TRIES = 1000
    };
    sp_agent.has_had_threads = true;
    for (unsigned try = 0; try < MOST_TRIES; try++) {
        for (struct launch *launch = launches; launch < launches + SP_COUNT_OF(launches); launch++)
            if (!__atomic_exchange_n(&launch->in_use, true, __ATOMIC_ACQUIRE)) {
                launch->parent_tid = sp_thread.tid;
                launch->routine = routine;
                launch->argument = argument;
                launch->stack_size = stack_size_of(attributes);
                return launch;
            }
        const struct timespec nap = {.tv_nsec = 100000};
        sp_syscall(nanosleep, &nap);
    }
    sp_count_loss(SP_MESSAGE_THREAD);
    return NULL;
}

static int finish_launch(struct launch *launch, int error)
{
    if (error)
        __atomic_store_n(&launch->in_use, false, __ATOMIC_RELEASE);
    return error;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
SP_EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                             void *(*routine)(void *), void *argument)
{
    __typeof__(pthread_create) *create = SP_NEXT(pthread_create);
    struct launch *launch =
        sp_agent_is_recording() ? plan_launch(routine, argument, attributes) : NULL;
    if (!launch)
        return create(thread, attributes, routine, argument);
    return finish_launch(launch, create(thread, attributes, run_thread, launch));
}

/* The routine's int comes back in the same register as a pointer would. */
SP_EXPORT int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
    __typeof__(thrd_create) *create = SP_NEXT(thrd_create);
    struct launch *launch = sp_agent_is_recording() ? plan_launch(routine, argument, NULL) : NULL;
    if (!launch)
        return create(thread, routine, argument);
    return finish_launch(launch, create(thread, (thrd_start_t)(void *)run_thread, launch));
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
