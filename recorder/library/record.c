/* Has sp-rec attach to the calling process. */
#include <spoolprof/record.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "formats/base/arena.h"
#include "formats/base/public_error.h"
#include "formats/base/text.h"
#include "formats/base/vector.h"
#include "recorder/library/keeper.h"
#include "recorder/library/timers.h"

/* The process has one, whose address is the handle. The child of a fork has a stale copy. */
static struct {
    pid_t owner;      /* the process that is starting, running or stopping it; or 0 */
    pid_t running_in; /* the same, only between the start and the stop */
    struct sp_keeper *keeper;
    struct sp_thread_timers *timers; /* NULL with perf events */
} current;

static char *library_path;

typedef SP_VECTOR(const char *) word_list;

/* The loader's path may be relative, and the program may change its directory. */
__attribute__((constructor)) static void find_library(void)
{
    Dl_info info;
    if (dladdr(&current, &info))
        library_path = realpath(info.dli_fname, NULL);
}

/* Where it was installed or built with the library, and then along PATH. */
static struct sp_error *find_sp_rec(struct sp_buffer *path)
{
    SP_AUTO_BUFFER struct sp_buffer places = {0};
    if (library_path) {
        int length = (int)(sp_base_name(library_path) - library_path);
        sp_buffer_printf(&places, "%.*s" SP_BINDIR_FROM_LIBDIR ":%.*s../bin:", length, library_path,
                         length, library_path);
    }
    const char *search_path = secure_getenv("PATH");
    sp_buffer_text(&places, search_path ? search_path : "");
    char *rest = sp_buffer_string(&places);
    SP_TRY_ALLOC(rest);
    while (rest) {
        const char *directory = strsep(&rest, ":");
        path->size = 0;
        sp_buffer_printf(path, "%s/sp-rec", directory);
        SP_TRY_ALLOC(sp_buffer_string(path));
        if (*directory == '/' && access(sp_buffer_string(path), X_OK) == 0)
            return NULL;
    }
    return sp_error_new("cannot find sp-rec, beside the library or in PATH; install it");
}

/* Only what sp-rec reads: what the program preloads, for one, must not be loaded into it. */
static struct sp_error *choose_environment(word_list *environment, struct sp_arena *texts)
{
    static const char *const names[] = {"HOME", "XDG_CACHE_HOME", "TMPDIR", "LD_LIBRARY_PATH"};
    for (size_t i = 0; i < SP_COUNT_OF(names); i++) {
        const char *value = secure_getenv(names[i]);
        if (!value)
            continue;
        size_t size = strlen(names[i]) + sizeof "=" + strlen(value);
        char *entry = sp_arena_allocate(texts, size);
        SP_TRY_ALLOC(entry);
        snprintf(entry, size, "%s=%s", names[i], value);
        SP_TRY(sp_vector_push(environment, entry));
    }
    return sp_vector_push(environment, NULL);
}

static struct sp_error *launch(const char *path, const char *const *options,
                               struct sp_greeting *greeting)
{
    SP_AUTO_BUFFER struct sp_buffer sp_rec = {0};
    SP_TRY(find_sp_rec(&sp_rec));
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    static const char mode[] = "--" SP_LIBRARY_OPTION;
    const char *const own[] = {sp_buffer_string(&sp_rec), mode, "-q", "-p", pid, "-o", path};

    SP_AUTO_VECTOR word_list arguments = {0}, environment = {0};
    SP_AUTO_ARENA struct sp_arena texts = {0};
    for (size_t i = 0; i < SP_COUNT_OF(own); i++)
        SP_TRY(sp_vector_push(&arguments, own[i]));
    for (const char *const *option = options; option && *option; option++)
        SP_TRY(sp_vector_push(&arguments, *option));
    SP_TRY(sp_vector_push(&arguments, NULL));
    SP_TRY(choose_environment(&environment, &texts));
    return sp_keeper_start(arguments.items, environment.items, &current.keeper, greeting);
}

static struct sp_error *begin(const char *path, const char *const *options)
{
    struct sp_greeting greeting = {0};
    current.timers = NULL;
    SP_TRY(launch(path, options, &greeting));
    if (!greeting.needs_timers)
        return NULL;
    struct sp_error *error = sp_thread_timers_start(greeting.channel_id, &current.timers);
    return error ? sp_error_first(error, sp_keeper_stop(current.keeper)) : NULL;
}

static struct sp_error *start(const char *path, const char *const *options)
{
    if (!path)
        return sp_error_usage("a recording needs the path of its spool");
    pid_t process = getpid();
    if (__atomic_exchange_n(&current.owner, process, __ATOMIC_SEQ_CST) == process)
        return sp_error_usage("a recording of this process is already running");
    struct sp_error *error = begin(path, options);
    if (error)
        __atomic_store_n(&current.owner, 0, __ATOMIC_SEQ_CST);
    else
        __atomic_store_n(&current.running_in, process, __ATOMIC_SEQ_CST);
    return error;
}

static struct sp_error *stop(const void *handle)
{
    if (handle != &current ||
        __atomic_exchange_n(&current.running_in, 0, __ATOMIC_SEQ_CST) != getpid())
        return sp_error_usage("no such recording is running in this process");
    sp_thread_timers_stop(current.timers);
    struct sp_error *error = sp_keeper_stop(current.keeper);
    __atomic_store_n(&current.owner, 0, __ATOMIC_SEQ_CST);
    return error;
}

struct sp_recording *sp_recording_start(const char *path, const char *const *options, char **error)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int result = sp_publish_error(start(path, options), error);
    pthread_setcancelstate(cancel_state, NULL);
    return result == 0 ? (void *)&current : NULL;
}

int sp_recording_stop(struct sp_recording *recording, char **error)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int result = sp_publish_error(stop(recording), error);
    pthread_setcancelstate(cancel_state, NULL);
    return result;
}

/* So that the spool is whole by the time that anyone sees the program end. */
__attribute__((destructor)) static void stop_at_exit(void)
{
    if (__atomic_load_n(&current.running_in, __ATOMIC_SEQ_CST) == getpid())
        sp_recording_stop((void *)&current, NULL);
}
