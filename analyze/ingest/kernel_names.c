#include "analyze/ingest/kernel_names.h"

#include <inttypes.h>

enum {
    PAGE_BITS = 12
};

static struct sp_error *await_search(struct sp_kernel_frames *kernel)
{
    if (kernel->thread_running)
        pthread_join(kernel->thread, NULL);
    kernel->thread_running = false;
    return SP_TAKE(kernel->search_error);
}

void sp_kernel_frames_free(struct sp_kernel_frames *kernel)
{
    sp_error_destroy(await_search(kernel));
    sp_map_free(&kernel->location_by_address);
    sp_vector_free(&kernel->nameless);
    sp_vector_free(&kernel->symbols);
    sp_vector_free(&kernel->waiting);
    sp_arena_free(&kernel->symbol_names);
    *kernel = (struct sp_kernel_frames){0};
}

static struct sp_error *keep_symbol(struct sp_kernel_frames *kernel,
                                    const struct sp_kernel_symbol_record *symbol)
{
    struct sp_kernel_symbol_record copy = *symbol;
    SP_TRY_ALLOC(copy.name = sp_arena_string(&kernel->symbol_names, symbol->name));
    kernel->symbols_sorted = false;
    return sp_vector_push(&kernel->symbols, copy);
}

struct sp_error *sp_kernel_add_symbol(struct sp_kernel_frames *kernel,
                                      const struct sp_kernel_symbol_record *symbol)
{
    /* The search adds to the same table. */
    SP_TRY(await_search(kernel));
    return keep_symbol(kernel, symbol);
}

static struct sp_error *take_symbol(struct sp_sink *sink, const struct sp_record *record)
{
    return keep_symbol(SP_CONTAINER_OF(sink, struct sp_kernel_frames, sink),
                       &record->kernel_symbol);
}

static void *search(void *argument)
{
    struct sp_kernel_frames *kernel = argument;
    kernel->search_error =
        kernel->source->operations->find_kernel_symbols(kernel->source, &kernel->sink);
    return NULL;
}

static void start_search(struct sp_kernel_frames *kernel)
{
    if (kernel->search_started || !kernel->source->operations->find_kernel_symbols)
        return;
    kernel->search_started = true;
    kernel->sink.take = take_symbol;
    kernel->thread_running =
        kernel->is_threaded && pthread_create(&kernel->thread, NULL, search, kernel) == 0;
    if (!kernel->thread_running)
        search(kernel);
}

static int compare_starts(const void *left, const void *right)
{
    const struct sp_kernel_symbol_record *a = left, *b = right;
    return a->start != b->start ? SP_COMPARE(a->start, b->start) : strcmp(a->name, b->name);
}

static void sort_symbols(struct sp_kernel_frames *kernel)
{
    kernel->symbols_sorted = true;
    for (size_t i = 1; i < kernel->symbols.count; i++) {
        if (kernel->symbols.items[i - 1].start > kernel->symbols.items[i].start) {
            sp_vector_sort(&kernel->symbols, compare_starts);
            return;
        }
    }
}

static const struct sp_kernel_symbol_record *symbol_at(struct sp_kernel_frames *kernel,
                                                       uint64_t address)
{
    if (!kernel->symbols_sorted)
        sort_symbols(kernel);
    size_t low = 0, high = kernel->symbols.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (kernel->symbols.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct sp_kernel_symbol_record *symbol = low ? &kernel->symbols.items[low - 1] : NULL;
    return symbol && address - symbol->start < symbol->size && *symbol->name ? symbol : NULL;
}

/* Where the symbol is known already, the location is the same in every boot, and runs share it.
 * Otherwise the address stands in for it, in memory only. */
static struct sp_location location_of(struct sp_kernel_frames *kernel, uint64_t address)
{
    struct sp_location location = {kernel->module_id, SP_FRAME_KERNEL, address,
                                   (uint64_t)kernel->run->run_id};
    if (kernel->source->operations->find_kernel_symbols)
        return location;
    const struct sp_kernel_symbol_record *symbol = symbol_at(kernel, address);
    if (symbol) {
        location.address = address - symbol->start;
        location.variant = sp_hash(symbol->name, strlen(symbol->name)) & INT64_MAX;
    }
    return location;
}

struct sp_error *sp_kernel_locate(struct sp_kernel_frames *kernel, uint64_t address,
                                  uint32_t *location_id)
{
    const struct sp_map_entry *known = sp_map_find(&kernel->location_by_address, address);
    if (known) {
        *location_id = (uint32_t)known->value;
        return NULL;
    }
    const struct sp_location location = location_of(kernel, address);
    bool is_new;
    SP_TRY(sp_catalog_location(kernel->catalog, &location, location_id, &is_new));
    if (is_new) {
        struct sp_kernel_frame frame = {.address = address, .location_id = *location_id};
        SP_TRY(sp_namer_reserve(kernel->namer, *location_id, &frame.name));
        SP_TRY(sp_vector_push(&kernel->waiting, frame));
        start_search(kernel);
    }
    return sp_map_set(&kernel->location_by_address, address, *location_id);
}

static struct sp_error *name_frame(struct sp_kernel_frames *kernel,
                                   const struct sp_kernel_frame *frame)
{
    struct sp_location stored = *sp_catalog_location_of(kernel->catalog, frame->location_id);
    bool stands_in =
        stored.address == frame->address && stored.variant == (uint64_t)kernel->run->run_id;
    if (stands_in)
        stored.variant = (uint64_t)++ * kernel->last_serial;

    const struct sp_kernel_symbol_record *symbol = symbol_at(kernel, frame->address);
    SP_AUTO_BUFFER struct sp_buffer function = {0};
    struct sp_frame_names names = {.unnamed = !symbol};
    if (symbol) {
        stored.address = frame->address - symbol->start;
        SP_TRY_ALLOC(names.symbol = sp_namer_keep_text(kernel->namer, symbol->name));
        /* Without a suffix such as .cold. */
        sp_buffer_append(&function, symbol->name, 1 + strcspn(symbol->name + 1, "."));
    } else {
        stored.address = stored.variant << PAGE_BITS | frame->address % (1 << PAGE_BITS);
        sp_buffer_printf(&function, "[kernel]+0x%" PRIx64, stored.address);
        SP_TRY(sp_vector_push(&kernel->nameless, frame->address));
    }
    SP_TRY_ALLOC(sp_buffer_string(&function));
    SP_TRY_ALLOC(names.function = sp_namer_keep_text(kernel->namer, sp_buffer_string(&function)));
    *frame->name = (struct sp_given_name){names, stored};
    return NULL;
}

struct sp_error *sp_kernel_symbol_name(struct sp_kernel_frames *kernel, uint64_t address,
                                       const char **name)
{
    *name = NULL;
    if (kernel->source->operations->find_kernel_symbols)
        return NULL;
    const struct sp_kernel_symbol_record *symbol = symbol_at(kernel, address);
    if (!symbol)
        return sp_vector_push(&kernel->nameless, address);
    *name = symbol->name;
    return NULL;
}

bool sp_kernel_has_nameless(const struct sp_kernel_frames *kernel,
                            const struct sp_kernel_symbol_record *symbol)
{
    SP_FOR_EACH (address, &kernel->nameless) {
        if (*address - symbol->start < symbol->size)
            return true;
    }
    return false;
}

struct sp_error *sp_kernel_name_frames(struct sp_kernel_frames *kernel)
{
    SP_TRY(await_search(kernel));
    SP_FOR_EACH (frame, &kernel->waiting)
        SP_TRY(name_frame(kernel, frame));
    kernel->waiting.count = 0;
    return NULL;
}

struct sp_error *sp_kernel_end_input(struct sp_kernel_frames *kernel)
{
    SP_TRY(sp_kernel_name_frames(kernel));
    kernel->search_started = false;
    kernel->nameless.count = 0;
    kernel->symbols.count = 0;
    sp_arena_free(&kernel->symbol_names);
    return NULL;
}
