#include "analyze/listing/lister.h"

#include <inttypes.h>

#include "analyze/query/row.h"
#include "formats/base/map.h"

struct sampled_frame {
    uint32_t function_id, frame_id;
    uint64_t address;
};

struct sp_lister {
    const struct sp_profile *profile;
    struct sp_recorded_code *code;
    SP_VECTOR(struct sampled_frame) sampled; /* by function and address */
    bool has_sampled;
    struct sp_interner texts;
    sp_named_frames frames; /* of the last address that was named */
};

struct sp_error *sp_lister_create(const struct sp_database *database,
                                  const struct sp_profile *profile,
                                  const struct sp_module_search *search, struct sp_lister **lister)
{
    SP_AUTO(sp_lister_destroy) struct sp_lister *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->profile = profile;
    SP_TRY(sp_recorded_code_create(database, profile, search, &new->code));
    *lister = SP_TAKE(new);
    return NULL;
}

void sp_lister_destroy(struct sp_lister *lister)
{
    if (!lister)
        return;
    sp_recorded_code_destroy(lister->code);
    sp_vector_free(&lister->sampled);
    sp_interner_free(&lister->texts);
    sp_vector_free(&lister->frames);
    free(lister);
}

struct sp_recorded_code *sp_lister_code(const struct sp_lister *lister)
{
    return lister->code;
}

/* Equal texts get one address. `text` may be NULL. */
static struct sp_error *keep(struct sp_lister *lister, const char *text, const char **kept)
{
    *kept = NULL;
    if (text)
        SP_TRY_ALLOC(*kept = sp_keep_text(&lister->texts, text));
    return NULL;
}

static struct sp_error *name_address(struct sp_lister *lister, const struct sp_module_code *code,
                                     uint64_t address)
{
    lister->frames.count = 0;
    return sp_symbolizer_resolve(code->symbolizer, address, &lister->frames);
}

/* The function whose code is at the address, whatever was inlined there. */
static struct sp_error *name_host(struct sp_lister *lister, const struct sp_module_code *code,
                                  uint64_t address, const char **name)
{
    SP_TRY(name_address(lister, code, address));
    return keep(lister, lister->frames.items[lister->frames.count - 1].name.function, name);
}

static struct sp_error *set_places(struct sp_lister *lister, const struct sp_module_code *code,
                                   struct sp_listing *listing, struct sp_listed_instruction *listed)
{
    SP_TRY(name_address(lister, code, listed->address));
    struct sp_listed_place *places =
        sp_arena_allocate(&listing->storage, lister->frames.count * sizeof *places);
    SP_TRY_ALLOC(places);
    listed->places = places;
    SP_FOR_EACH (frame, &lister->frames) {
        struct sp_listed_place *place = &places[listed->place_count++];
        place->line = frame->line;
        SP_TRY(keep(lister, frame->name.function, &place->function));
        SP_TRY(keep(lister, frame->file, &place->file));
    }
    return NULL;
}

/* Appends " <name+0x10>", and leaves out the name of the function that the instruction is in. */
static struct sp_error *append_target(struct sp_lister *lister, const struct sp_module_code *code,
                                      struct sp_listed_instruction *listed, struct sp_buffer *text)
{
    struct sp_span extent;
    SP_TRY(sp_symbolizer_extent(code->symbolizer, listed->target, &extent));
    SP_TRY(name_host(lister, code, listed->target, &listed->target_name));
    uint64_t offset = listed->target - extent.start;
    /* The stubs of the PLT have one extent between them. */
    if (!extent.end || !offset || sp_module_in_plt(code->module, listed->target))
        sp_buffer_printf(text, " <%s>", listed->target_name);
    else if (extent.start <= listed->address && listed->address < extent.end)
        sp_buffer_printf(text, " <+0x%" PRIx64 ">", offset);
    else
        sp_buffer_printf(text, " <%s+0x%" PRIx64 ">", listed->target_name, offset);
    return NULL;
}

/* Rust, and C with -fno-plt, call through a slot of the GOT. */
static struct sp_error *append_reference(struct sp_lister *lister,
                                         const struct sp_module_code *code, uint64_t reference,
                                         struct sp_listed_instruction *listed,
                                         struct sp_buffer *text)
{
    const char *name;
    SP_TRY(sp_symbolizer_name_reference(code->symbolizer, reference, &name));
    SP_TRY(keep(lister, name, &listed->target_name));
    sp_buffer_printf(text, "  # 0x%" PRIx64, reference);
    if (name)
        sp_buffer_printf(text, " <%s>", listed->target_name);
    return NULL;
}

static struct sp_error *set_text(struct sp_lister *lister, const struct sp_module_code *code,
                                 const struct sp_instruction *decoded, struct sp_listing *listing,
                                 struct sp_listed_instruction *listed)
{
    char plain[SP_INSTRUCTION_TEXT_SIZE];
    sp_instruction_print(code->printer, sp_module_code_at(code, listed->address), listed->address,
                         plain);
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    sp_buffer_text(&text, plain);
    /* On aarch64 a reference is mostly to a page, and is an operand already. */
    if (decoded->has_target)
        SP_TRY(append_target(lister, code, listed, &text));
    else if (decoded->has_reference && sp_module_info(code->module)->arch == SP_ARCH_X86_64)
        SP_TRY(append_reference(lister, code, decoded->reference, listed, &text));
    SP_TRY(sp_buffer_check(&text));
    SP_TRY_ALLOC(listed->text = sp_arena_copy(&listing->storage, text.data, text.size));
    return NULL;
}

struct sp_error *sp_list_instruction(struct sp_lister *lister, const struct sp_module_code *code,
                                     uint64_t address, struct sp_listing *listing)
{
    struct sp_instruction decoded = sp_module_code_decode(code, address);
    struct sp_listed_instruction listed = {.address = address,
                                           .size = decoded.length,
                                           .has_target = decoded.has_target,
                                           .target = decoded.target};
    SP_TRY(set_places(lister, code, listing, &listed));
    SP_TRY(set_text(lister, code, &decoded, listing, &listed));
    return sp_vector_push(&listing->instructions, listed);
}

static struct sp_error *mark_stack(void *is_sampled, const struct sp_profile_sample *sample)
{
    ((bool *)is_sampled)[sample->stack_id] = true;
    return NULL;
}

static int compare_sampled(const void *first, const void *second)
{
    const struct sampled_frame *a = first, *b = second;
    if (a->function_id != b->function_id)
        return SP_COMPARE(a->function_id, b->function_id);
    if (a->address != b->address)
        return SP_COMPARE(a->address, b->address);
    return SP_COMPARE(a->frame_id, b->frame_id);
}

static struct sp_error *find_sampled_frames(struct sp_lister *lister)
{
    const struct sp_profile *profile = lister->profile;
    SP_AUTO_FREE bool *stacks = calloc(profile->stacks.count, sizeof *stacks);
    SP_AUTO_FREE bool *frames = calloc(profile->frames.count, sizeof *frames);
    SP_TRY_ALLOC(stacks && frames);
    SP_TRY(profile->for_each_sample(profile, SP_ORDER_STORED, mark_stack, stacks));
    for (size_t id = 1; id < profile->stacks.count; id++) {
        for (uint32_t depth = 0; stacks[id] && depth < profile->stacks.items[id].depth; depth++)
            frames[profile->stacks.items[id].frame_ids[depth]] = true;
    }
    SP_FOR_EACH (frame, &profile->frames) {
        if (frames[frame->id] && frame->has_address)
            SP_TRY(sp_vector_push(
                &lister->sampled,
                (struct sampled_frame){frame->function_id, frame->id, frame->address}));
    }
    sp_vector_sort(&lister->sampled, compare_sampled);
    lister->has_sampled = true;
    return NULL;
}

/* One function, while it is being listed. */
struct job {
    struct sp_lister *lister;
    const struct sp_module_code *code;
    struct sp_listing *listing;
    const char *name;
    const struct sampled_frame *sampled, *sampled_end;
    sp_spans spans;
    struct sp_map span_starts;
};

static void free_job(struct job *job)
{
    sp_vector_free(&job->spans);
    sp_map_free(&job->span_starts);
}

/* The first of the frames that is not before this function and address. */
static const struct sampled_frame *first_from(const struct sampled_frame *frames, size_t count,
                                              uint32_t function_id, uint64_t address)
{
    const struct sampled_frame key = {.function_id = function_id, .address = address};
    while (count) {
        size_t half = count / 2;
        if (compare_sampled(&frames[half], &key) < 0) {
            frames += half + 1;
            count -= half + 1;
        } else {
            count = half;
        }
    }
    return frames;
}

/* NULL if there is none. */
static const struct sampled_frame *first_sample_in(const struct job *job, uint64_t start,
                                                   uint64_t size)
{
    const struct sampled_frame *next =
        first_from(job->sampled, job->sampled_end - job->sampled, job->sampled->function_id, start);
    if (next == job->sampled_end || next->address - start >= size)
        return NULL;
    return next;
}

static struct sp_error *add_span_around(struct job *job, uint64_t address)
{
    struct sp_span span;
    SP_TRY(sp_module_code_around(job->code, address, &span));
    if (!span.end || sp_map_find(&job->span_starts, span.start))
        return NULL;
    SP_TRY(sp_map_set(&job->span_starts, span.start, 1));
    return sp_vector_push(&job->spans, span);
}

/* A cold part has the function's name, and a jump leads to it. */
static struct sp_error *follow_jumps(struct job *job, struct sp_span span)
{
    for (uint64_t address = span.start; address < span.end;) {
        struct sp_instruction decoded = sp_module_code_decode(job->code, address);
        address += decoded.length;
        bool leaves = decoded.target < span.start || decoded.target >= span.end;
        if (!decoded.has_target || decoded.kind == SP_INSTRUCTION_CALL || !leaves)
            continue;
        const char *name;
        SP_TRY(name_host(job->lister, job->code, decoded.target, &name));
        if (name == job->name)
            SP_TRY(add_span_around(job, decoded.target));
    }
    return NULL;
}

enum presence {
    ABSENT,
    INLINED,
    HOST,
};

static struct sp_error *find_presence(struct job *job, uint64_t address, enum presence *presence)
{
    const sp_named_frames *frames = &job->lister->frames;
    *presence = ABSENT;
    SP_TRY(name_address(job->lister, job->code, address));
    for (size_t i = 0; i < frames->count; i++) {
        const char *name;
        SP_TRY(keep(job->lister, frames->items[i].name.function, &name));
        if (name == job->name)
            *presence = i + 1 == frames->count ? HOST : INLINED;
    }
    return NULL;
}

/* Whether the function has the span to itself, and was not only inlined into it. If its name is not
 * there at all, the analysis had debug files that are not to be found now. */
static struct sp_error *is_own_span(struct job *job, struct sp_span span, bool *is_own)
{
    const struct sampled_frame *sampled = first_sample_in(job, span.start, span.end - span.start);
    enum presence presence;
    SP_TRY(find_presence(job, sampled ? sampled->address : span.start, &presence));
    *is_own = presence == HOST;
    if (presence == ABSENT && sampled)
        *is_own = !job->lister->profile->frames.items[sampled->frame_id].inlined;
    return NULL;
}

/* Symbols may overlap, so `*listed_to` keeps any byte from being listed twice. */
static struct sp_error *list_span(struct job *job, struct sp_span span, uint64_t *listed_to)
{
    bool is_own;
    SP_TRY(is_own_span(job, span, &is_own));
    for (uint64_t address = span.start, size; address < span.end; address += size) {
        size = sp_module_code_decode(job->code, address).length;
        if (address < *listed_to)
            continue;
        enum presence presence = HOST;
        if (!is_own && !first_sample_in(job, address, size))
            SP_TRY(find_presence(job, address, &presence));
        if (presence == ABSENT)
            continue;
        SP_TRY(sp_list_instruction(job->lister, job->code, address, job->listing));
        *listed_to = address + size;
    }
    return NULL;
}

static struct sp_error *list_code(struct job *job)
{
    for (const struct sampled_frame *frame = job->sampled; frame < job->sampled_end; frame++)
        SP_TRY(add_span_around(job, frame->address));
    for (size_t i = 0; i < job->spans.count; i++)
        SP_TRY(follow_jumps(job, job->spans.items[i]));
    SP_TRY(sp_spans_sort(&job->spans));
    uint64_t listed_to = 0;
    SP_FOR_EACH (span, &job->spans)
        SP_TRY(list_span(job, *span, &listed_to));
    return NULL;
}

static int compare_with_instruction(const void *address, const void *instruction)
{
    const struct sp_listed_instruction *listed = instruction;
    if (*(const uint64_t *)address - listed->address < listed->size)
        return 0;
    return SP_COMPARE(*(const uint64_t *)address, listed->address);
}

static struct sp_listed_instruction *find_among(const struct sp_listing *listing, size_t count,
                                                uint64_t address)
{
    if (!count)
        return NULL;
    return bsearch(&address, listing->instructions.items, count,
                   sizeof *listing->instructions.items, compare_with_instruction);
}

static int compare_instructions(const void *first, const void *second)
{
    const struct sp_listed_instruction *a = first, *b = second;
    return SP_COMPARE(a->address, b->address);
}

/* So that no cost is lost, an address without code gets an entry too. */
static struct sp_error *list_bare_addresses(struct job *job)
{
    const struct sp_profile *profile = job->lister->profile;
    struct sp_listing *listing = job->listing;
    size_t decoded_count = listing->instructions.count;
    for (const struct sampled_frame *next = job->sampled; next < job->sampled_end; next++) {
        bool is_repeated = next > job->sampled && next[-1].address == next->address;
        if (is_repeated || find_among(listing, decoded_count, next->address))
            continue;
        const struct sp_profile_frame *frame = &profile->frames.items[next->frame_id];
        struct sp_listed_place *place = sp_arena_allocate(&listing->storage, sizeof *place);
        SP_TRY_ALLOC(place);
        *place =
            (struct sp_listed_place){job->name, profile->files.items[frame->file_id], frame->line};
        const struct sp_listed_instruction bare = {
            .address = next->address, .size = 1, .places = place, .place_count = 1};
        SP_TRY(sp_vector_push(&listing->instructions, bare));
    }
    sp_vector_sort(&listing->instructions, compare_instructions);
    return NULL;
}

static void link_instructions(struct sp_listing *listing)
{
    SP_FOR_EACH (listed, &listing->instructions) {
        if (listed != listing->instructions.items && listed->text)
            listed->follows_gap = listed[-1].address + listed[-1].size != listed->address;
        if (!listed->has_target)
            continue;
        struct sp_listed_instruction *target =
            find_among(listing, listing->instructions.count, listed->target);
        if (target)
            target->is_jump_target = true;
    }
}

struct sp_error *sp_list_function(struct sp_lister *lister, uint32_t function_id,
                                  struct sp_listing *listing)
{
    const struct sp_profile_function *function = &lister->profile->functions.items[function_id];
    __attribute__((cleanup(free_job))) struct job job = {.lister = lister, .listing = listing};
    if (!lister->has_sampled)
        SP_TRY(find_sampled_frames(lister));
    job.sampled = first_from(lister->sampled.items, lister->sampled.count, function_id, 0);
    job.sampled_end = first_from(lister->sampled.items, lister->sampled.count, function_id + 1, 0);
    SP_TRY(keep(lister, function->name, &job.name));
    SP_TRY(sp_recorded_code_of(lister->code, function->module_id, &job.code));
    listing->problem = job.code->problem;
    if (!listing->problem)
        SP_TRY(list_code(&job));
    SP_TRY(list_bare_addresses(&job));
    link_instructions(listing);
    return NULL;
}
