#include "analyze/report/wakers.h"

#include <math.h>

enum {
    LONGEST_CHAIN = 32,
    /* Functions in a path. What tells two wake-ups apart, such as a commit, can be far up. */
    WAKER_PATH = 10,
    ACTIVITY_PATH = 3,
    LINK_PATH = 3,
    MOST_PRINTED_WAKERS = 3,
    MOST_PRINTED_ACTIVITIES = 5,
    LEAST_PRINTED_PERCENT = 2,
};

struct sp_time_span sp_time_span_of(const struct sp_profile *profile,
                                    const struct sp_profile_sample *sample)
{
    const struct sp_profile_event *event = &profile->events.items[sample->stored_event_id];
    const struct sp_profile_wait *wait = &sample->wait;
    struct sp_time_span span = {.start_ns = sample->time_ns,
                                .end_ns = sample->time_ns + wait->length_ns,
                                .weight = sample->weight,
                                .woken_ns = wait->woken_ns,
                                .thread_id = sample->thread_id,
                                .stack_id = sample->stack_id,
                                .waker_thread_id = wait->waker_thread_id,
                                .waker_stack_id = wait->waker_stack_id,
                                .reason = wait->reason};
    if (event->is_off_cpu)
        span.state = SP_STATE_BLOCKED;
    else if (event->is_wait)
        span.state = SP_STATE_RUNNABLE;
    return span;
}

/* Histories. */

void sp_thread_histories_free(struct sp_thread_histories *histories)
{
    sp_vector_free(&histories->spans);
    sp_vector_free(&histories->first);
}

static struct sp_error *add_to_history(void *context, const struct sp_profile_sample *sample)
{
    struct sp_thread_histories *histories = context;
    /* Unsampled time is summed over a stretch, and so says nothing about a moment. */
    if (sample->unwind == SP_PROFILE_UNSAMPLED)
        return NULL;
    while (histories->first.count <= sample->thread_id)
        SP_TRY(sp_vector_push(&histories->first, histories->spans.count));
    return sp_vector_push(&histories->spans, sp_time_span_of(histories->sites->profile, sample));
}

static struct sp_error *read_histories(struct sp_thread_histories *histories)
{
    const struct sp_profile *profile = histories->sites->profile;
    if (histories->first.count)
        return NULL;
    SP_TRY(profile->for_each_in_time(profile, false, add_to_history, histories));
    while (histories->first.count <= profile->threads.count)
        SP_TRY(sp_vector_push(&histories->first, histories->spans.count));
    return NULL;
}

/* The place of the thread's last span that starts before the time, or else of its first. */
static size_t span_before(const struct sp_thread_histories *histories, uint32_t thread_id,
                          int64_t time_ns)
{
    size_t low = histories->first.items[thread_id], high = histories->first.items[thread_id + 1];
    while (low + 1 < high) {
        size_t middle = low + (high - low) / 2;
        if (histories->spans.items[middle].start_ns < time_ns)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* Summing. */

static void free_shares(struct sp_waker_shares *shares)
{
    sp_vector_free(&shares->rows);
    sp_interner_free(&shares->keys);
}

void sp_waker_summary_free(struct sp_waker_summary *summary)
{
    free_shares(&summary->wakers);
    free_shares(&summary->activities);
    free_shares(&summary->links);
}

/* Adds `part` to the row with its path, state, reason and link. `place` may be NULL. */
static struct sp_error *add_share(const struct sp_profile *profile, struct sp_waker_shares *shares,
                                  struct sp_waker_share part, uint32_t *place)
{
    const uint64_t key[] = {(uintptr_t)part.path, part.state, part.reason, part.link};
    uint32_t number;
    SP_TRY(sp_intern(&shares->keys, key, sizeof key, &number));
    if (place)
        *place = number;
    part.order = number;
    if (number == shares->rows.count)
        return sp_vector_push(&shares->rows, part);
    struct sp_waker_share *row = &shares->rows.items[number];
    row->ns += part.ns;
    if (row->thread_id != part.thread_id)
        row->has_other_threads = true;
    if (profile->threads.items[row->thread_id].name != profile->threads.items[part.thread_id].name)
        row->has_other_names = true;
    return NULL;
}

/* A stretch of one thread's time that a wait is owed to. */
struct stretch {
    uint32_t thread_id;
    int64_t from_ns, to_ns;
    double scale; /* for how many waits that one stands */
    uint32_t link;
    unsigned hops;
};

struct inquiry {
    struct sp_thread_histories *histories;
    struct sp_waker_summary *summary;
    SP_VECTOR(struct stretch) stretches; /* those that are yet to be looked at */
};

static void free_inquiry(struct inquiry *inquiry)
{
    sp_vector_free(&inquiry->stretches);
}

static struct sp_error *add_activity(struct inquiry *inquiry, const struct stretch *stretch,
                                     const struct sp_time_span *span, enum sp_thread_state state,
                                     double ns)
{
    if (ns <= 0)
        return NULL;
    struct sp_call_sites *sites = inquiry->histories->sites;
    struct sp_waker_share part = {.ns = ns * stretch->scale,
                                  .thread_id = stretch->thread_id,
                                  .state = state,
                                  .link = stretch->link};
    /* The delay after a wake-up is at no place of its own. */
    if (state == span->state) {
        part.stack_id = span->stack_id;
        part.reason = span->reason;
        SP_TRY(sp_call_path(sites, span->stack_id, ACTIVITY_PATH, &part.path));
    }
    return add_share(sites->profile, &inquiry->summary->activities, part, NULL);
}

/* Threads that queue at one line hand the lock on, in chains of any length. They count as one
 * link, so that the work at the end of those chains is added up. */
static struct sp_error *find_link(struct inquiry *inquiry, const struct stretch *stretch,
                                  const struct sp_time_span *wait, uint32_t *link)
{
    struct sp_call_sites *sites = inquiry->histories->sites;
    struct sp_waker_shares *links = &inquiry->summary->links;
    struct sp_waker_share part = {.thread_id = stretch->thread_id,
                                  .state = SP_STATE_BLOCKED,
                                  .reason = wait->reason,
                                  .link = stretch->link};
    SP_TRY(sp_call_path(sites, wait->stack_id, LINK_PATH, &part.path));
    for (uint32_t at = stretch->link; at; at = links->rows.items[at - 1].link) {
        if (links->rows.items[at - 1].path == part.path)
            part.link = links->rows.items[at - 1].link;
    }
    SP_TRY(add_share(sites->profile, links, part, link));
    ++*link;
    return NULL;
}

static struct sp_error *look_at_wait(struct inquiry *inquiry, const struct stretch *stretch,
                                     const struct sp_time_span *wait)
{
    int64_t from_ns = SP_MAX(wait->start_ns, stretch->from_ns);
    int64_t to_ns = SP_MIN(wait->end_ns, stretch->to_ns), woken_ns = to_ns;
    if (from_ns >= to_ns)
        return NULL;
    if (wait->state == SP_STATE_RUNNABLE)
        woken_ns = from_ns;
    else if (wait->woken_ns != SP_UNKNOWN)
        woken_ns = SP_MIN(SP_MAX(wait->woken_ns, from_ns), to_ns);
    double multiplier = (double)sp_time_span_multiplier(wait);
    SP_TRY(add_activity(inquiry, stretch, wait, SP_STATE_RUNNABLE,
                        (double)(to_ns - woken_ns) * multiplier));
    /* A sampled wait is too rare a find for a second one to be looked for behind it. */
    if (!wait->waker_thread_id || stretch->hops == LONGEST_CHAIN || multiplier > 1)
        return add_activity(inquiry, stretch, wait, SP_STATE_BLOCKED,
                            (double)(woken_ns - from_ns) * multiplier);
    struct stretch next = {wait->waker_thread_id, from_ns, woken_ns, stretch->scale,
                           .hops = stretch->hops + 1};
    SP_TRY(find_link(inquiry, stretch, wait, &next.link));
    return sp_vector_push(&inquiry->stretches, next);
}

static struct sp_error *look_at_stretch(struct inquiry *inquiry, struct stretch stretch)
{
    const struct sp_thread_histories *histories = inquiry->histories;
    size_t end = histories->first.items[stretch.thread_id + 1];
    /* Only a damaged database has waits that overlap, and they must not multiply the work. */
    int64_t seen_until_ns = INT64_MIN;
    for (size_t i = span_before(histories, stretch.thread_id, stretch.from_ns); i < end; i++) {
        const struct sp_time_span *span = &histories->spans.items[i];
        if (span->start_ns >= stretch.to_ns)
            break;
        if (span->state != SP_STATE_RUNNING && span->start_ns >= seen_until_ns) {
            SP_TRY(look_at_wait(inquiry, &stretch, span));
            seen_until_ns = span->end_ns;
        } else if (span->state == SP_STATE_RUNNING && span->start_ns >= stretch.from_ns) {
            SP_TRY(add_activity(inquiry, &stretch, span, SP_STATE_RUNNING, (double)span->weight));
        }
    }
    return NULL;
}

static struct sp_error *add_wait(struct inquiry *inquiry, const struct sp_time_span *wait)
{
    struct sp_call_sites *sites = inquiry->histories->sites;
    struct sp_waker_summary *summary = inquiry->summary;
    struct sp_waker_share waker = {.ns = (double)wait->weight,
                                   .thread_id = wait->waker_thread_id,
                                   .stack_id = wait->waker_stack_id};
    if (wait->waker_stack_id)
        SP_TRY(sp_call_path(sites, wait->waker_stack_id, WAKER_PATH, &waker.path));
    SP_TRY(add_share(sites->profile, &summary->wakers, waker, NULL));

    struct stretch first = {.thread_id = wait->waker_thread_id,
                            .from_ns = wait->start_ns,
                            .to_ns = wait->woken_ns == SP_UNKNOWN ? wait->end_ns : wait->woken_ns,
                            .scale = (double)sp_time_span_multiplier(wait)};
    summary->woken_ns += waker.ns;
    summary->blocked_ns += (double)(first.to_ns - first.from_ns) * first.scale;
    SP_TRY(read_histories(inquiry->histories));
    SP_TRY(look_at_stretch(inquiry, first));
    while (inquiry->stretches.count)
        SP_TRY(look_at_stretch(inquiry, inquiry->stretches.items[--inquiry->stretches.count]));
    return NULL;
}

static int compare_shares(const void *first, const void *second)
{
    const struct sp_waker_share *a = first, *b = second;
    if (a->ns != b->ns)
        return SP_COMPARE(b->ns, a->ns);
    return SP_COMPARE(a->order, b->order);
}

struct sp_error *sp_summarize_wakers(struct sp_thread_histories *histories,
                                     const struct sp_time_spans *waits,
                                     struct sp_waker_summary *summary)
{
    __attribute__((cleanup(free_inquiry))) struct inquiry inquiry = {histories, summary, {0}};
    SP_FOR_EACH (wait, waits) {
        if (wait->waker_thread_id)
            SP_TRY(add_wait(&inquiry, wait));
    }
    sp_vector_sort(&summary->wakers.rows, compare_shares);
    sp_vector_sort(&summary->activities.rows, compare_shares);
    return NULL;
}

/* Words. */

void sp_append_thread(struct sp_buffer *text, const struct sp_profile *profile, uint32_t thread_id)
{
    const struct sp_profile_thread *thread = &profile->threads.items[thread_id];
    sp_buffer_printf(text, "%s (%lld)", thread->name ?: "thread", (long long)thread->tid);
}

static void append_who(struct sp_buffer *text, const struct sp_profile *profile,
                       const struct sp_waker_share *share)
{
    if (share->has_other_names)
        sp_buffer_text(text, "one of several threads");
    else if (share->has_other_threads)
        sp_buffer_printf(text, "%s (several)",
                         profile->threads.items[share->thread_id].name ?: "thread");
    else
        sp_append_thread(text, profile, share->thread_id);
}

static void append_step(struct sp_buffer *text, const struct sp_profile *profile,
                        const struct sp_waker_share *step)
{
    append_who(text, profile, step);
    if (step->state == SP_STATE_RUNNING)
        sp_buffer_printf(text, " ran %s", step->path);
    else if (step->state == SP_STATE_RUNNABLE && step->path)
        sp_buffer_printf(text, " was preempted in %s", step->path);
    else if (step->state == SP_STATE_RUNNABLE)
        sp_buffer_text(text, " had been woken, and waited for a CPU");
    else
        sp_buffer_printf(text, " waited (%s) in %s", sp_wait_reason_name(step->reason), step->path);
}

static void append_activity(struct sp_buffer *text, const struct sp_profile *profile,
                            const struct sp_waker_summary *summary,
                            const struct sp_waker_share *activity)
{
    const struct sp_waker_share *chain[LONGEST_CHAIN];
    size_t length = 0;
    for (uint32_t at = activity->link; at; at = summary->links.rows.items[at - 1].link)
        chain[length++] = &summary->links.rows.items[at - 1];
    while (length) {
        append_step(text, profile, chain[--length]);
        sp_buffer_text(text, ", while ");
    }
    append_step(text, profile, activity);
}

static struct sp_error *print_share(struct sp_printer *printer, double ns, double whole_ns,
                                    struct sp_buffer *text)
{
    SP_TRY_ALLOC(sp_buffer_string(text));
    sp_print_paragraph(printer, SP_STYLE_PLAIN, 4, "%.0f%%: %s", sp_percent(ns, whole_ns),
                       sp_buffer_string(text));
    text->size = 0;
    return NULL;
}

static bool is_worth_printing(double ns, double whole_ns)
{
    return sp_percent(ns, whole_ns) >= LEAST_PRINTED_PERCENT;
}

static struct sp_error *print_activities(struct sp_printer *printer,
                                         const struct sp_profile *profile,
                                         const struct sp_waker_summary *summary)
{
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    double whole_ns = 0, rest[SP_STATE_BLOCKED + 1] = {0};
    SP_FOR_EACH (activity, &summary->activities.rows)
        whole_ns += activity->ns;
    /* Samples of CPU time can add up to a little more than the time that they fell in. */
    whole_ns = SP_MAX(whole_ns, summary->blocked_ns);
    if (!summary->activities.rows.count || whole_ns <= 0)
        return NULL;
    sp_print_paragraph(printer, SP_STYLE_CYAN, 2, "Meanwhile");
    size_t place = 0;
    SP_FOR_EACH (activity, &summary->activities.rows) {
        if (place == 0 ||
            (place < MOST_PRINTED_ACTIVITIES && is_worth_printing(activity->ns, whole_ns))) {
            append_activity(&text, profile, summary, activity);
            SP_TRY(print_share(printer, activity->ns, whole_ns, &text));
        } else {
            rest[activity->state] += activity->ns;
        }
        place++;
    }
    static const char *const others[] = {[SP_STATE_RUNNING] = "other code ran",
                                         [SP_STATE_RUNNABLE] = "other waits for a CPU",
                                         [SP_STATE_BLOCKED] = "other waits"};
    for (size_t state = 0; state < SP_COUNT_OF(rest); state++) {
        if (!is_worth_printing(rest[state], whole_ns))
            continue;
        sp_buffer_text(&text, others[state]);
        SP_TRY(print_share(printer, rest[state], whole_ns, &text));
    }
    return NULL;
}

struct sp_error *sp_print_wakers(struct sp_printer *printer, const struct sp_profile *profile,
                                 const struct sp_waker_summary *summary, const char *verb,
                                 double whole_ns)
{
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    sp_print_paragraph(printer, SP_STYLE_CYAN, 2, "%s by", verb);
    double rest_ns = summary->woken_ns;
    for (size_t i = 0; i < SP_MIN(summary->wakers.rows.count, MOST_PRINTED_WAKERS); i++) {
        const struct sp_waker_share *waker = &summary->wakers.rows.items[i];
        if (i > 0 && !is_worth_printing(waker->ns, whole_ns))
            break;
        append_who(&text, profile, waker);
        if (waker->path)
            sp_buffer_printf(&text, " in %s", waker->path);
        SP_TRY(print_share(printer, waker->ns, whole_ns, &text));
        rest_ns -= waker->ns;
    }
    if (is_worth_printing(rest_ns, whole_ns)) {
        sp_buffer_text(&text, "other calls");
        SP_TRY(print_share(printer, rest_ns, whole_ns, &text));
    }
    if (is_worth_printing(whole_ns - summary->woken_ns, whole_ns)) {
        sp_buffer_text(&text, "no recorded thread");
        SP_TRY(print_share(printer, whole_ns - summary->woken_ns, whole_ns, &text));
    }
    return print_activities(printer, profile, summary);
}

static struct sp_value function_of(struct sp_call_sites *sites, const struct sp_waker_share *share)
{
    if (!share->stack_id)
        return (struct sp_value){0};
    uint32_t function_id = sp_call_site(sites, share->stack_id)->function_id;
    return sp_text_value(sites->profile->functions.items[function_id].name);
}

static struct sp_value time_of(const struct sp_waker_share *share)
{
    return sp_integer_value(llround(SP_MIN(share->ns, 0x1p62)));
}

struct sp_error *sp_put_wakers(struct sp_cells *cells, struct sp_call_sites *sites,
                               const struct sp_waker_summary *summary)
{
    static const struct sp_waker_share none;
    const struct sp_profile *profile = sites->profile;
    const struct sp_waker_share *waker = &none, *activity = &none;
    if (summary->wakers.rows.count)
        waker = &summary->wakers.rows.items[0];
    const char *name =
        waker->has_other_names ? NULL : profile->threads.items[waker->thread_id].name;
    SP_PUT(cells, sp_text_value(name), .key = "waker_thread");
    SP_PUT(cells, function_of(sites, waker), .key = "waker_function");
    SP_PUT(cells, sp_text_value(waker->path), .key = "waker_path");
    SP_PUT(cells, time_of(waker), .key = "waker_ns");

    struct sp_value sentence = {0};
    if (summary->activities.rows.count) {
        activity = &summary->activities.rows.items[0];
        SP_AUTO_BUFFER struct sp_buffer text = {0};
        append_activity(&text, profile, summary, activity);
        SP_TRY_ALLOC(sp_buffer_string(&text));
        sentence = sp_cell_text(cells, "%s", sp_buffer_string(&text));
    }
    SP_PUT(cells, sentence, .key = "meanwhile");
    SP_PUT(cells, function_of(sites, activity), .key = "meanwhile_function");
    SP_PUT(cells, time_of(activity), .key = "meanwhile_ns");
    return NULL;
}
