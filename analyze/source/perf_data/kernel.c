#include <limits.h>
#include <stdio.h>

#include "analyze/source/perf_data/source.h"
#include "formats/kallsyms/kallsyms.h"

/* A table that cannot be read is only empty. */
static struct sp_error *read_table(const char *path, struct sp_kallsyms *table)
{
    SP_AUTO(sp_error_destroy) struct sp_error *error = sp_kallsyms_read(path, table);
    if (error && error->kind == SP_ERROR_NO_MEMORY)
        return SP_TAKE(error);
    if (error || !table->symbols.count)
        sp_kallsyms_free(table);
    return NULL;
}

static struct sp_error *read_cached_table(struct sp_bytes build_id, struct sp_kallsyms *table)
{
    const char *chosen = getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");
    if (!build_id.size || (!chosen && !home))
        return NULL;
    const struct sp_key key = sp_file_key(&(struct sp_file_identity){.build_id = build_id});
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s%s/.build-id/%.2s/%s/kallsyms",
                          chosen ? chosen : home, chosen ? "" : "/.debug", key.text, key.text + 2);
    return (size_t)length < sizeof path ? read_table(path, table) : NULL;
}

/* In another boot the kernel itself has moved as a whole, but its modules have not. */
static struct sp_error *send_symbols(const struct sp_kallsyms *table,
                                     const struct sp_perf_kernel *kernel, bool of_recorded_boot,
                                     struct sp_sink *sink)
{
    uint64_t anchor = kernel->anchor_is_stext ? table->stext_address : table->text_address;
    bool can_move = anchor && kernel->anchor_address;
    uint64_t shift = can_move ? kernel->anchor_address - anchor : 0;
    if (!can_move && !of_recorded_boot)
        return NULL;
    SP_FOR_EACH (symbol, &table->symbols) {
        if ((shift || !of_recorded_boot) &&
            (symbol->start < anchor || symbol->start >= table->etext_address))
            continue;
        const struct sp_record record = {
            .type = SP_RECORD_KERNEL_SYMBOL,
            .kernel_symbol = {symbol->start + shift, symbol->size, symbol->name}};
        SP_TRY(sink->take(sink, &record));
    }
    return NULL;
}

struct sp_error *sp_perf_find_kernel_symbols(const struct sp_perf_file *file,
                                             const struct sp_perf_origin *origin,
                                             struct sp_sink *sink)
{
    static const char live_path[] = "/proc/kallsyms";
    SP_AUTO_KALLSYMS struct sp_kallsyms table = {0};
    /* The cache is much quicker to read, but only the running kernel knows where its modules are.
     */
    bool prefers_live = origin->this_boot && file->kernel.has_modules;
    if (prefers_live)
        SP_TRY(read_table(live_path, &table));
    bool is_live = table.symbols.count;
    if (!table.symbols.count)
        SP_TRY(read_cached_table(file->kernel.build_id, &table));
    if (!table.symbols.count && origin->this_kernel && !prefers_live) {
        SP_TRY(read_table(live_path, &table));
        is_live = true;
    }
    return send_symbols(&table, &file->kernel, is_live && origin->this_boot, sink);
}
