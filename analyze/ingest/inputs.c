#include "analyze/ingest/inputs.h"

#include <sys/resource.h>

#include "analyze/store/store.h"
#include "formats/base/text.h"
#include "formats/base/vector.h"

struct input {
    struct sp_source *source;
    bool is_repeated, starts_run;
    int64_t run_id;
};

typedef SP_VECTOR(struct input) input_list;

static void destroy_inputs(input_list *inputs)
{
    SP_FOR_EACH (input, inputs)
        sp_source_destroy(input->source);
    sp_vector_free(inputs);
}

void sp_allow_many_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static bool same_recording(const struct sp_source *a, const struct sp_source *b)
{
    return memcmp(a->recording.id, b->recording.id, SP_RECORDING_ID_SIZE) == 0;
}

/* Recordings stay in the order given. The segments of one come together, by number. */
static struct sp_error *open_inputs(const char *const *paths, size_t count, bool threaded,
                                    input_list *inputs)
{
    SP_TRY(sp_vector_reserve(inputs, count));
    struct input *all = inputs->items;
    for (size_t i = 0; i < count; i++) {
        struct sp_source *source;
        const struct sp_source_options options = {.threads = threaded, .defers_samples = true};
        SP_TRY(sp_source_open(paths[i], options, &source));
        size_t place = 0;
        while (place < i && !same_recording(all[place].source, source))
            place++;
        while (place < i && same_recording(all[place].source, source) &&
               all[place].source->recording.segment <= source->recording.segment)
            place++;
        memmove(all + place + 1, all + place, (i - place) * sizeof *all);
        all[place] = (struct input){.source = source};
        inputs->count++;
    }
    for (size_t i = 0; i < count; i++)
        all[i].starts_run = i == 0 || !same_recording(all[i - 1].source, all[i].source);
    return NULL;
}

/* Of several copies of a segment the first counts, unless it is cut and another has more. */
static struct sp_error *choose_among_copies(input_list *inputs)
{
    struct input *chosen = NULL;
    SP_FOR_EACH (input, inputs) {
        if (!chosen || input->starts_run ||
            input->source->recording.segment != chosen->source->recording.segment) {
            chosen = input;
            continue;
        }
        struct sp_source_extent first, other;
        SP_TRY(sp_source_measure(chosen->source, &first));
        SP_TRY(sp_source_measure(input->source, &other));
        if (first.is_whole || other.position <= first.position) {
            input->is_repeated = true;
        } else {
            chosen->is_repeated = true;
            chosen = input;
        }
    }
    return NULL;
}

struct sp_error *sp_find_stored_part(struct sp_store *store, const struct sp_source *source,
                                     enum sp_stored_part *part, int64_t *run_id)
{
    char recording_id[2 * SP_RECORDING_ID_SIZE + 1];
    sp_format_hex(recording_id, source->recording.id, SP_RECORDING_ID_SIZE);
    struct sp_segment_row stored;
    bool found;
    SP_TRY(sp_store_find_segment(store, recording_id, source->recording.segment, &stored, &found));
    *part = SP_STORED_NOTHING;
    if (!found)
        return NULL;
    *run_id = stored.run_id;
    *part = SP_STORED_ALL;
    if (stored.ended)
        return NULL;
    struct sp_source_extent extent;
    SP_TRY(sp_source_measure(source, &extent));
    if (extent.position > (uint64_t)stored.position ||
        (source->options.is_growing && extent.position == (uint64_t)stored.position))
        *part = SP_STORED_START;
    return NULL;
}

/* An input that has grown is read anew, which gives the very rows that a first reading would. */
static struct sp_error *compare_with_store(struct sp_store *store, input_list *inputs)
{
    SP_FOR_EACH (input, inputs) {
        if (input->is_repeated)
            continue;
        enum sp_stored_part part;
        SP_TRY(sp_find_stored_part(store, input->source, &part, &input->run_id));
        input->is_repeated = part == SP_STORED_ALL;
        if (part == SP_STORED_START)
            SP_TRY(
                sp_store_retract_segment(store, input->run_id, input->source->recording.segment));
    }
    return NULL;
}

static struct sp_error *read_inputs(const struct sp_ingest_options *options, struct sp_store *store,
                                    input_list *inputs)
{
    uint64_t bytes_total = 0;
    SP_FOR_EACH (input, inputs) {
        if (!input->is_repeated)
            bytes_total += input->source->size;
    }
    SP_AUTO(sp_ingest_destroy) struct sp_ingest *ingest = NULL;
    SP_TRY(sp_ingest_create(options, store, bytes_total, &ingest));
    SP_FOR_EACH (input, inputs) {
        if (input != inputs->items || input->is_repeated)
            SP_TRY(sp_ingest_take_binaries(ingest, input->source));
    }
    SP_FOR_EACH (input, inputs) {
        if (input->is_repeated)
            continue;
        SP_TRY(sp_ingest_begin_input(ingest, input->source));
        SP_TRY(sp_ingest_feed(ingest));
        SP_TRY(sp_ingest_end_input(ingest));
        input->run_id = sp_ingest_status(ingest).run_id;
        sp_source_destroy(SP_TAKE(input->source));
    }
    return sp_ingest_finish(ingest);
}

static struct sp_error *sum_up(const input_list *inputs, struct sp_ingest_result *result)
{
    *result = (struct sp_ingest_result){0};
    SP_TRY_ALLOC(result->run_ids = calloc(inputs->count + 1, sizeof *result->run_ids));
    SP_FOR_EACH (input, inputs) {
        if (input->starts_run)
            result->run_count++;
        if (input->run_id)
            result->run_ids[result->run_count - 1] = input->run_id;
        if (input->is_repeated)
            result->repeated_inputs++;
    }
    return NULL;
}

struct sp_error *sp_ingest_inputs(const struct sp_ingest_options *options, const char *const *paths,
                                  size_t count, struct sp_connection *connection,
                                  struct sp_ingest_result *result)
{
    bool threaded = sp_ingest_jobs(options) > 1;
    sp_allow_many_descriptors();
    __attribute__((cleanup(destroy_inputs))) input_list inputs = {0};
    SP_TRY(open_inputs(paths, count, threaded, &inputs));
    if (options->separates_inputs) {
        SP_FOR_EACH (input, &inputs)
            input->starts_run = true;
    } else {
        SP_TRY(choose_among_copies(&inputs));
    }

    SP_AUTO(sp_store_destroy) struct sp_store *store = NULL;
    SP_TRY(sp_connection_begin(connection));
    SP_TRY(sp_store_open(connection, threaded, &store));
    SP_TRY(compare_with_store(store, &inputs));
    SP_TRY(read_inputs(options, store, &inputs));
    return result ? sum_up(&inputs, result) : NULL;
}
