#include "analyze/ingest/name_pool.h"

#include <pthread.h>

#include "analyze/symbolize/symbolizer.h"

struct request {
    uint64_t address;
    uint32_t location_id;
    uint32_t first_frame, frame_count; /* the answer */
};

typedef SP_VECTOR(struct request) requests;

struct module_work {
    const struct sp_module *module;
    requests undispatched; /* the asking thread's */
    requests waiting;      /* under the lock, as is `busy` */
    bool busy;
    /* These belong to the thread that made it busy. */
    struct sp_symbolizer *symbolizer;
    requests answered;
    sp_named_frames frames;
    char *problem; /* outlives the symbolizer */
};

struct sp_name_pool {
    SP_VECTOR(struct module_work *) by_binary; /* the asking thread's */
    SP_VECTOR(pthread_t) threads;
    unsigned most_threads;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    SP_VECTOR(struct module_work *) modules;
    bool closing;
    struct sp_error *error;
    _Atomic bool abandoned;
};

static int compare_addresses(const void *left, const void *right)
{
    const struct request *a = left, *b = right;
    return a->address != b->address ? SP_COMPARE(a->address, b->address)
                                    : SP_COMPARE(a->location_id, b->location_id);
}

static struct sp_error *answer(const struct sp_name_pool *pool, struct module_work *work,
                               requests *batch)
{
    if (!work->symbolizer)
        SP_TRY(sp_symbolizer_create(work->module, &work->symbolizer));
    sp_vector_sort(batch, compare_addresses);
    SP_FOR_EACH (request, batch) {
        if (pool->abandoned)
            break;
        request->first_frame = (uint32_t)work->frames.count;
        SP_TRY(sp_symbolizer_resolve(work->symbolizer, request->address, &work->frames));
        request->frame_count = (uint32_t)work->frames.count - request->first_frame;
        SP_TRY(sp_vector_push(&work->answered, *request));
    }
    return NULL;
}

static struct module_work *fullest_idle_module(const struct sp_name_pool *pool)
{
    struct module_work *fullest = NULL;
    SP_FOR_EACH (work, &pool->modules)
        if (!(*work)->busy && (*work)->waiting.count > (fullest ? fullest->waiting.count : 0))
            fullest = *work;
    return fullest;
}

/* Ends when the pool is closing and no module is left for this thread: one that is busy is
 * finished by the thread that has it. */
static void *serve(void *argument)
{
    struct sp_name_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->error && !pool->abandoned) {
        struct module_work *work = fullest_idle_module(pool);
        if (!work && pool->closing)
            break;
        if (!work) {
            pthread_cond_wait(&pool->changed, &pool->lock);
            continue;
        }
        requests batch = work->waiting;
        work->waiting = (requests){0};
        work->busy = true;
        pthread_mutex_unlock(&pool->lock);
        struct sp_error *error = answer(pool, work, &batch);
        sp_vector_free(&batch);
        pthread_mutex_lock(&pool->lock);
        work->busy = false;
        pool->error = sp_error_first(pool->error, error);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void close_and_join(struct sp_name_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    serve(pool);
    while (pool->threads.count)
        pthread_join(pool->threads.items[--pool->threads.count], NULL);
}

struct sp_error *sp_name_pool_create(unsigned thread_count, struct sp_name_pool **pool)
{
    SP_TRY_ALLOC(*pool = malloc(sizeof **pool));
    **pool = (struct sp_name_pool){.most_threads = thread_count,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .changed = PTHREAD_COND_INITIALIZER};
    return NULL;
}

static void release_answers(struct module_work *work)
{
    if (work->symbolizer)
        sp_symbolizer_destroy(SP_TAKE(work->symbolizer));
    sp_vector_free(&work->undispatched);
    sp_vector_free(&work->waiting);
    sp_vector_free(&work->answered);
    sp_vector_free(&work->frames);
}

void sp_name_pool_destroy(struct sp_name_pool *pool)
{
    if (!pool)
        return;
    pool->abandoned = true;
    close_and_join(pool);
    SP_FOR_EACH (entry, &pool->by_binary) {
        struct module_work *work = *entry;
        if (!work)
            continue;
        release_answers(work);
        free(work->problem);
        free(work);
    }
    sp_vector_free(&pool->by_binary);
    sp_vector_free(&pool->modules);
    sp_vector_free(&pool->threads);
    sp_error_destroy(pool->error);
    free(pool);
}

static struct sp_error *add_module(struct sp_name_pool *pool, const struct sp_binary *binary)
{
    struct module_work *work = calloc(1, sizeof *work);
    SP_TRY_ALLOC(pool->by_binary.items[binary->number] = work);
    work->module = binary->module;
    pthread_mutex_lock(&pool->lock);
    struct sp_error *error = sp_vector_push(&pool->modules, work);
    pthread_mutex_unlock(&pool->lock);
    SP_TRY(error);
    /* With fewer threads it is only slower. */
    SP_TRY(sp_vector_reserve(&pool->threads, 1));
    if (pool->threads.count < pool->most_threads)
        pool->threads.count +=
            pthread_create(&pool->threads.items[pool->threads.count], NULL, serve, pool) == 0;
    return NULL;
}

struct sp_error *sp_name_pool_request(struct sp_name_pool *pool, const struct sp_binary *binary,
                                      uint64_t address, uint32_t location_id)
{
    if (binary->number >= pool->by_binary.count)
        SP_TRY(sp_vector_resize(&pool->by_binary, binary->number + 1));
    if (!pool->by_binary.items[binary->number])
        SP_TRY(add_module(pool, binary));
    return sp_vector_push(&pool->by_binary.items[binary->number]->undispatched,
                          (struct request){.address = address, .location_id = location_id});
}

static struct sp_error *hand_over(struct module_work *work)
{
    SP_FOR_EACH (request, &work->undispatched)
        SP_TRY(sp_vector_push(&work->waiting, *request));
    work->undispatched.count = 0;
    return NULL;
}

struct sp_error *sp_name_pool_dispatch(struct sp_name_pool *pool)
{
    struct sp_error *error = NULL;
    bool any = false;
    pthread_mutex_lock(&pool->lock);
    for (size_t i = 0; i < pool->modules.count && !error; i++) {
        any |= pool->modules.items[i]->undispatched.count != 0;
        error = hand_over(pool->modules.items[i]);
    }
    if (any)
        pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    return error;
}

struct answer {
    const struct sp_named_frame *frames;
    size_t count;
};

static struct sp_error *give_names(struct sp_catalog *catalog, const struct answer *answers)
{
    SP_AUTO_VECTOR SP_VECTOR(struct sp_frame_names) names = {0};
    for (uint32_t id = 1; id <= catalog->spans.count; id++) {
        names.count = 0;
        for (size_t i = 0; i < answers[id].count; i++) {
            const struct sp_named_frame *frame = &answers[id].frames[i];
            const struct sp_frame_names given = {.function = frame->name.function,
                                                 .signature = frame->name.signature,
                                                 .function_file = frame->name.file,
                                                 .function_line = frame->name.line,
                                                 .place = frame->name.place,
                                                 .symbol = frame->symbol,
                                                 .file = frame->file,
                                                 .line = frame->line,
                                                 .unnamed = frame->unnamed};
            SP_TRY(sp_vector_push(&names, given));
        }
        if (names.count)
            SP_TRY(sp_catalog_name(catalog, id, names.items, names.count));
    }
    return NULL;
}

struct sp_error *sp_name_pool_finish(struct sp_name_pool *pool, struct sp_catalog *catalog)
{
    SP_TRY(sp_name_pool_dispatch(pool));
    close_and_join(pool);
    SP_TRY(SP_TAKE(pool->error));
    SP_AUTO_FREE struct answer *answers = calloc(catalog->spans.count + 1, sizeof *answers);
    SP_TRY_ALLOC(answers);
    SP_FOR_EACH (work, &pool->modules)
        SP_FOR_EACH (request, &(*work)->answered)
            answers[request->location_id] =
                (struct answer){&(*work)->frames.items[request->first_frame], request->frame_count};
    SP_TRY(give_names(catalog, answers));
    SP_FOR_EACH (entry, &pool->modules) {
        struct module_work *work = *entry;
        const char *problem = work->symbolizer ? sp_symbolizer_problem(work->symbolizer) : NULL;
        SP_TRY_ALLOC(!problem || (work->problem = strdup(problem)));
        release_answers(work);
    }
    return NULL;
}

const char *sp_name_pool_problem(const struct sp_name_pool *pool, const struct sp_binary *binary)
{
    const struct module_work *work =
        binary->number < pool->by_binary.count ? pool->by_binary.items[binary->number] : NULL;
    return work ? work->problem : NULL;
}
