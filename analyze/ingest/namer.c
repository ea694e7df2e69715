#include "analyze/ingest/namer.h"

#include <assert.h>
#include <pthread.h>

#include "analyze/symbolize/symbolizer.h"

struct name_request {
    uint64_t address;
    uint32_t place;                    /* among the locations that wait */
    uint32_t first_frame, frame_count; /* the answer */
    enum sp_frame_detail detail;
};

typedef SP_VECTOR(struct name_request) request_list;

struct module_work {
    const struct sp_module *module;
    request_list undispatched; /* the asking thread's */
    request_list waiting;      /* under the lock, as is `is_busy` */
    bool is_busy;
    /* These belong to the thread that made it busy. */
    struct sp_symbolizer *symbolizer;
    request_list answered;
    sp_named_frames frames;
    char *problem; /* outlives the symbolizer */
};

struct waiting_location {
    uint32_t location_id, frame_count;
    union {
        const struct sp_named_frame *frames; /* of a request, once it is answered */
        const struct sp_given_name *given;   /* if `frame_count` stays 0 */
    };
};

struct sp_namer {
    /* The asking thread's. */
    struct sp_catalog *catalog;
    SP_VECTOR(struct waiting_location) locations;
    struct sp_arena given_names;
    SP_VECTOR(struct module_work *) by_binary;
    SP_VECTOR(struct module_work *) undispatched;
    SP_VECTOR(pthread_t) threads;
    unsigned most_threads;

    pthread_mutex_t lock;
    pthread_cond_t has_work, has_result;
    SP_VECTOR(struct module_work *) modules;
    size_t busy_modules;
    struct sp_error *error;
    _Atomic bool is_closing;
};

static int compare_addresses(const void *left, const void *right)
{
    const struct name_request *a = left, *b = right;
    if (a->address != b->address)
        return SP_COMPARE(a->address, b->address);
    return SP_COMPARE(a->place, b->place);
}

static struct sp_error *answer(const struct sp_namer *namer, struct module_work *work,
                               request_list *requests)
{
    if (!work->symbolizer)
        SP_TRY(sp_symbolizer_create(work->module, &work->symbolizer));
    sp_vector_sort(requests, compare_addresses);
    SP_FOR_EACH (request, requests) {
        if (namer->is_closing)
            break;
        request->first_frame = (uint32_t)work->frames.count;
        SP_TRY(sp_symbolizer_resolve(work->symbolizer, request->address, &work->frames));
        if (request->detail == SP_DETAIL_OUTER_FUNCTION)
            request->first_frame = (uint32_t)work->frames.count - 1;
        request->frame_count = (uint32_t)work->frames.count - request->first_frame;
        if (request->detail != SP_DETAIL_ALL) {
            for (size_t i = request->first_frame; i < work->frames.count; i++)
                work->frames.items[i].line = 0;
        }
        SP_TRY(sp_vector_push(&work->answered, *request));
    }
    return NULL;
}

static struct module_work *fullest_idle_module(const struct sp_namer *namer)
{
    struct module_work *fullest = NULL;
    size_t most = 0;
    SP_FOR_EACH (work, &namer->modules) {
        if (!(*work)->is_busy && (*work)->waiting.count > most) {
            fullest = *work;
            most = fullest->waiting.count;
        }
    }
    return fullest;
}

/* The caller holds the lock. False if no module is there to be worked on. */
static bool work_on_a_module(struct sp_namer *namer)
{
    struct module_work *work = namer->error ? NULL : fullest_idle_module(namer);
    if (!work)
        return false;
    request_list requests = work->waiting;
    work->waiting = (request_list){0};
    work->is_busy = true;
    namer->busy_modules++;
    pthread_mutex_unlock(&namer->lock);
    struct sp_error *error = answer(namer, work, &requests);
    sp_vector_free(&requests);
    pthread_mutex_lock(&namer->lock);
    work->is_busy = false;
    namer->busy_modules--;
    namer->error = sp_error_first(namer->error, error);
    pthread_cond_signal(&namer->has_result);
    return true;
}

static void *serve(void *argument)
{
    struct sp_namer *namer = argument;
    pthread_mutex_lock(&namer->lock);
    while (!namer->is_closing) {
        if (!work_on_a_module(namer))
            pthread_cond_wait(&namer->has_work, &namer->lock);
    }
    pthread_mutex_unlock(&namer->lock);
    return NULL;
}

struct sp_error *sp_namer_create(unsigned thread_count, struct sp_catalog *catalog,
                                 struct sp_namer **namer)
{
    SP_TRY_ALLOC(*namer = malloc(sizeof **namer));
    **namer = (struct sp_namer){.catalog = catalog,
                                .most_threads = thread_count,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .has_work = PTHREAD_COND_INITIALIZER,
                                .has_result = PTHREAD_COND_INITIALIZER};
    return NULL;
}

void sp_namer_trim(struct sp_namer *namer)
{
    SP_FOR_EACH (entry, &namer->by_binary) {
        struct module_work *work = *entry;
        if (!work)
            continue;
        if (work->symbolizer)
            sp_symbolizer_destroy(SP_TAKE(work->symbolizer));
        sp_vector_free(&work->undispatched);
        sp_vector_free(&work->answered);
        sp_vector_free(&work->frames);
    }
    sp_vector_free(&namer->locations);
}

void sp_namer_destroy(struct sp_namer *namer)
{
    if (!namer)
        return;
    pthread_mutex_lock(&namer->lock);
    namer->is_closing = true;
    pthread_cond_broadcast(&namer->has_work);
    pthread_mutex_unlock(&namer->lock);
    SP_FOR_EACH (thread, &namer->threads)
        pthread_join(*thread, NULL);
    sp_namer_trim(namer);
    SP_FOR_EACH (entry, &namer->by_binary) {
        struct module_work *work = *entry;
        if (!work)
            continue;
        sp_vector_free(&work->waiting);
        free(work->problem);
        free(work);
    }
    sp_arena_free(&namer->given_names);
    sp_vector_free(&namer->by_binary);
    sp_vector_free(&namer->undispatched);
    sp_vector_free(&namer->modules);
    sp_vector_free(&namer->threads);
    sp_error_destroy(namer->error);
    free(namer);
}

static struct sp_error *add_module(struct sp_namer *namer, const struct sp_binary *binary)
{
    struct module_work *work = calloc(1, sizeof *work);
    SP_TRY_ALLOC(namer->by_binary.items[binary->number] = work);
    work->module = binary->module;
    pthread_mutex_lock(&namer->lock);
    struct sp_error *error = sp_vector_push(&namer->modules, work);
    pthread_mutex_unlock(&namer->lock);
    SP_TRY(error);
    if (namer->threads.count == namer->most_threads)
        return NULL;
    /* If a thread cannot be started, the work is only slower. */
    SP_TRY(sp_vector_reserve(&namer->threads, 1));
    if (pthread_create(&namer->threads.items[namer->threads.count], NULL, serve, namer) == 0)
        namer->threads.count++;
    return NULL;
}

struct sp_error *sp_namer_request(struct sp_namer *namer, const struct sp_binary *binary,
                                  uint64_t address, enum sp_frame_detail detail,
                                  uint32_t location_id)
{
    if (binary->number >= namer->by_binary.count)
        SP_TRY(sp_vector_resize(&namer->by_binary, binary->number + 1));
    if (!namer->by_binary.items[binary->number])
        SP_TRY(add_module(namer, binary));
    struct module_work *work = namer->by_binary.items[binary->number];
    if (!work->undispatched.count)
        SP_TRY(sp_vector_push(&namer->undispatched, work));
    const struct name_request request = {
        .address = address, .place = (uint32_t)namer->locations.count, .detail = detail};
    SP_TRY(
        sp_vector_push(&namer->locations, (struct waiting_location){.location_id = location_id}));
    return sp_vector_push(&work->undispatched, request);
}

struct sp_error *sp_namer_reserve(struct sp_namer *namer, uint32_t location_id,
                                  struct sp_given_name **name)
{
    SP_TRY_ALLOC(*name = sp_arena_allocate(&namer->given_names, sizeof **name));
    return sp_vector_push(&namer->locations,
                          (struct waiting_location){.location_id = location_id, .given = *name});
}

const char *sp_namer_keep_text(struct sp_namer *namer, const char *text)
{
    return sp_arena_string(&namer->given_names, text);
}

static struct sp_error *hand_over(struct sp_namer *namer)
{
    SP_FOR_EACH (work, &namer->undispatched) {
        SP_FOR_EACH (request, &(*work)->undispatched)
            SP_TRY(sp_vector_push(&(*work)->waiting, *request));
        (*work)->undispatched.count = 0;
    }
    namer->undispatched.count = 0;
    return NULL;
}

struct sp_error *sp_namer_dispatch(struct sp_namer *namer)
{
    if (!namer->undispatched.count)
        return NULL;
    pthread_mutex_lock(&namer->lock);
    struct sp_error *error = hand_over(namer);
    pthread_cond_broadcast(&namer->has_work);
    pthread_mutex_unlock(&namer->lock);
    return error;
}

static struct sp_error *await_answers(struct sp_namer *namer)
{
    SP_TRY(sp_namer_dispatch(namer));
    pthread_mutex_lock(&namer->lock);
    for (;;) {
        if (work_on_a_module(namer))
            continue;
        if (!namer->busy_modules)
            break;
        pthread_cond_wait(&namer->has_result, &namer->lock);
    }
    struct sp_error *error = SP_TAKE(namer->error);
    pthread_mutex_unlock(&namer->lock);
    return error;
}

static struct sp_error *collect_answers(struct sp_namer *namer, struct module_work *work)
{
    SP_FOR_EACH (request, &work->answered) {
        struct waiting_location *location = &namer->locations.items[request->place];
        location->frames = &work->frames.items[request->first_frame];
        location->frame_count = request->frame_count;
    }
    const char *problem = work->symbolizer ? sp_symbolizer_problem(work->symbolizer) : NULL;
    if (problem && !work->problem)
        SP_TRY_ALLOC(work->problem = strdup(problem));
    return NULL;
}

static struct sp_frame_names names_of(const struct sp_named_frame *frame)
{
    return (struct sp_frame_names){.function = frame->name.function,
                                   .signature = frame->name.signature,
                                   .function_file = frame->name.file,
                                   .function_line = frame->name.line,
                                   .place = frame->name.place,
                                   .symbol = frame->symbol,
                                   .file = frame->file,
                                   .line = frame->line,
                                   .unnamed = frame->unnamed};
}

static struct sp_error *give_names(struct sp_namer *namer)
{
    SP_AUTO_VECTOR SP_VECTOR(struct sp_frame_names) names = {0};
    SP_FOR_EACH (location, &namer->locations) {
        if (!location->frame_count) {
            const struct sp_given_name *given = location->given;
            assert(given);
            SP_TRY(sp_catalog_name_as(namer->catalog, location->location_id, &given->stored,
                                      &given->names, 1));
            continue;
        }
        names.count = 0;
        for (size_t i = 0; i < location->frame_count; i++)
            SP_TRY(sp_vector_push(&names, names_of(&location->frames[i])));
        SP_TRY(sp_catalog_name(namer->catalog, location->location_id, names.items, names.count));
    }
    return NULL;
}

struct sp_error *sp_namer_store(struct sp_namer *namer)
{
    SP_TRY(await_answers(namer));
    SP_FOR_EACH (work, &namer->modules)
        SP_TRY(collect_answers(namer, *work));
    SP_TRY(give_names(namer));
    SP_FOR_EACH (work, &namer->modules) {
        (*work)->answered.count = 0;
        (*work)->frames.count = 0;
    }
    namer->locations.count = 0;
    sp_arena_free(&namer->given_names);
    return NULL;
}

const char *sp_namer_problem(const struct sp_namer *namer, const struct sp_binary *binary)
{
    if (binary->number >= namer->by_binary.count || !namer->by_binary.items[binary->number])
        return NULL;
    return namer->by_binary.items[binary->number]->problem;
}
