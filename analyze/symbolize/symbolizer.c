/* Asks each source of names in turn: the PLT, DWARF, symbols, Go's table, call frame information,
 * the instructions.
 */
#include "analyze/symbolize/symbolizer.h"

#include <inttypes.h>

#include "analyze/dwarf/lines.h"
#include "analyze/module/module_files.h"
#include "analyze/module/plt.h"
#include "analyze/module/routine_index.h"
#include "analyze/symbolize/demangle.h"
#include "analyze/symbolize/dwarf_names.h"
#include "formats/base/text.h"

enum {
    MOST_INLINED_FRAMES = 1024
};

struct sp_symbolizer {
    const struct sp_module *module;
    struct sp_arena strings;
    struct sp_symbol_table *symbols;
    struct sp_symbol_names symbol_names;
    struct sp_code_index code;
    struct sp_dwarf_names dwarf_names;
    struct sp_plt plt;
    struct sp_routine_index routines;

    /* Frames without a position, so that each name is made once. */
    struct sp_map by_name;  /* by the address of a raw name */
    struct sp_map by_start; /* of code that has no symbol */
};

struct sp_error *sp_symbolizer_create(const struct sp_module *module,
                                      struct sp_symbolizer **created)
{
    SP_AUTO(sp_symbolizer_destroy) struct sp_symbolizer *self = calloc(1, sizeof *self);
    SP_TRY_ALLOC(self);
    self->module = module;
    SP_TRY(sp_symbol_table_create(module, &self->symbols));
    SP_TRY(sp_debug_info_open(module, &self->code.info));
    self->symbol_names = (struct sp_symbol_names){
        .module = module, .table = self->symbols, .strings = &self->strings};
    self->dwarf_names =
        (struct sp_dwarf_names){.symbols = &self->symbol_names, .code = &self->code};
    sp_routine_index_open(&self->routines, module, self->symbols);
    *created = SP_TAKE(self);
    return NULL;
}

void sp_symbolizer_destroy(struct sp_symbolizer *self)
{
    if (!self)
        return;
    sp_map_free(&self->by_name);
    sp_map_free(&self->by_start);
    sp_routine_index_free(&self->routines);
    sp_plt_free(&self->plt);
    sp_dwarf_names_free(&self->dwarf_names);
    sp_code_index_free(&self->code);
    sp_debug_info_destroy(self->code.info);
    sp_symbol_names_free(&self->symbol_names);
    sp_symbol_table_destroy(self->symbols);
    sp_arena_free(&self->strings);
    free(self);
}

struct sp_code_index *sp_symbolizer_code(struct sp_symbolizer *self)
{
    return &self->code;
}

const struct sp_symbol_table *sp_symbolizer_symbols(const struct sp_symbolizer *self)
{
    return self->symbols;
}

const char *sp_symbolizer_problem(const struct sp_symbolizer *self)
{
    if (self->symbols->copies.damaged)
        return "the symbols in .gnu_debugdata cannot be decompressed; install the debug file";
    return self->code.info ? sp_debug_info_problem(self->code.info) : NULL;
}

/* A symbol without a size might reach over functions whose symbols were stripped. */
static struct sp_error *find_symbol(struct sp_symbolizer *self, uint64_t address,
                                    const struct sp_symbol **found)
{
    const struct sp_symbol *symbol = *found = sp_symbol_table_find(self->symbols, address);
    if (!symbol || symbol->has_size || symbol->address == address)
        return NULL;
    struct sp_span here, at_symbol;
    SP_TRY(sp_routine_index_frame(&self->routines, address, &here));
    SP_TRY(sp_routine_index_frame(&self->routines, symbol->address, &at_symbol));
    if (here.start != at_symbol.start) {
        *found = NULL;
    } else if (!here.end && !sp_module_file_with(self->module, ".symtab")) {
        struct sp_routine routine;
        SP_TRY(sp_routine_index_find(&self->routines, address, &routine));
        if (routine.start != symbol->address)
            *found = NULL;
    }
    return NULL;
}

/* The frame that is kept under a key; NULL without memory. A new one has no function yet. */
static struct sp_named_frame *kept_frame(struct sp_symbolizer *self, struct sp_map *map,
                                         uint64_t key)
{
    struct sp_map_entry *entry = sp_map_insert(map, key);
    if (entry && !entry->pointer)
        entry->pointer = sp_arena_allocate(&self->strings, sizeof(struct sp_named_frame));
    return entry ? entry->pointer : NULL;
}

static struct sp_error *raw_name(struct sp_symbolizer *self, const char *name, const char **raw)
{
    size_t length = strcspn(name, "@");
    SP_TRY_ALLOC(*raw = name[length] ? sp_arena_copy(&self->strings, name, length) : name);
    return NULL;
}

static struct sp_error *add_plt_suffix(struct sp_symbolizer *self, const char **name)
{
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    if (!*name)
        return NULL;
    sp_buffer_printf(&text, "%s@plt", *name);
    return sp_keep_name(&text, &self->strings, name);
}

static struct sp_error *name_stub(struct sp_symbolizer *self, const char *target,
                                  struct sp_named_frame *frame)
{
    struct sp_named_frame *kept = kept_frame(self, &self->by_name, (uintptr_t)target);
    SP_TRY_ALLOC(kept);
    if (!kept->name.function) {
        SP_TRY(raw_name(self, target, &kept->symbol));
        SP_TRY(sp_demangle(target, &self->strings, &kept->name));
        SP_TRY(add_plt_suffix(self, &kept->symbol));
        SP_TRY(add_plt_suffix(self, &kept->name.function));
        SP_TRY(add_plt_suffix(self, &kept->name.signature));
    }
    *frame = *kept;
    return NULL;
}

/* Every Go name has a package. The C names beside them have a dot only before a suffix. */
static bool is_go_symbol(const struct sp_symbolizer *self, const char *name)
{
    const char *dot = strchr(name, '.');
    return self->routines.is_go && dot && !sp_is_mangled(name) && !sp_ends_with(name, ".cold") &&
           !strstr(name, ".isra.") && !strstr(name, ".part.") && !strstr(name, ".constprop.");
}

static struct sp_error *name_from_symbol(struct sp_symbolizer *self, const struct sp_symbol *symbol,
                                         struct sp_named_frame *frame)
{
    struct sp_named_frame *kept = kept_frame(self, &self->by_name, (uintptr_t)symbol);
    SP_TRY_ALLOC(kept);
    if (!kept->name.function) {
        SP_TRY(raw_name(self, symbol->name, &kept->symbol));
        SP_TRY(is_go_symbol(self, symbol->name)
                   ? sp_name_as_go_does(symbol->name, &self->strings, &kept->name)
                   : sp_name_symbol(&self->symbol_names, symbol, &kept->name));
    }
    frame->name = kept->name;
    frame->symbol = kept->symbol;
    return NULL;
}

static struct sp_error *name_from_go_table(struct sp_symbolizer *self, const char *function,
                                           struct sp_named_frame *frame)
{
    struct sp_named_frame *kept = kept_frame(self, &self->by_name, (uintptr_t)function);
    SP_TRY_ALLOC(kept);
    if (!kept->name.function)
        SP_TRY(sp_name_as_go_does(function, &self->strings, &kept->name));
    frame->name = kept->name;
    frame->symbol = function;
    return NULL;
}

static struct sp_error *name_from_start(struct sp_symbolizer *self, uint64_t address,
                                        struct sp_named_frame *frame)
{
    struct sp_routine routine;
    SP_TRY(sp_routine_index_find(&self->routines, address, &routine));
    uint64_t start = routine.end ? routine.start : address;
    struct sp_named_frame *kept = kept_frame(self, &self->by_start, start);
    SP_TRY_ALLOC(kept);
    if (!kept->name.function) {
        bool is_variant;
        SP_TRY(sp_name_variant(&self->symbol_names, start, &kept->name, &is_variant));
        kept->unnamed = !is_variant;
    }
    if (!kept->name.function) {
        SP_AUTO_BUFFER struct sp_buffer text = {0};
        sp_buffer_printf(&text, "%s+0x%" PRIx64, self->module->info.name, start);
        SP_TRY(sp_keep_name(&text, &self->strings, &kept->name.function));
    }
    frame->name = kept->name;
    frame->unnamed = kept->unnamed;
    return NULL;
}

static struct sp_error *name_without_dwarf(struct sp_symbolizer *self, uint64_t address,
                                           struct sp_named_frame *frame)
{
    const struct sp_symbol *symbol;
    struct sp_go_place go;
    bool in_go = sp_go_table_find(&self->routines.go_table, address, &go);
    if (in_go && !frame->file) {
        frame->file = go.file;
        frame->line = go.line;
    }
    SP_TRY(find_symbol(self, address, &symbol));
    if (symbol)
        SP_TRY(name_from_symbol(self, symbol, frame));
    else if (in_go)
        SP_TRY(name_from_go_table(self, go.function, frame));
    else
        SP_TRY(name_from_start(self, address, frame));
    /* Any later line may be that of inlined code. */
    struct sp_go_place entry;
    if (in_go && !frame->name.file &&
        sp_go_table_find(&self->routines.go_table, go.start, &entry)) {
        frame->name.file = entry.file;
        frame->name.line = entry.line;
    }
    return NULL;
}

/* Replaces what the symbols said, where DWARF knows better. */
static struct sp_error *name_from_dwarf(struct sp_symbolizer *self,
                                        const struct sp_code_place *place,
                                        struct sp_named_frame *frame)
{
    const struct sp_dwarf_name *named;
    struct sp_die die;
    /* An assembler describes every alias as a function, and knows no more than the symbols. */
    if ((place->unit->language == DW_LANG_Mips_Assembler && frame->symbol) ||
        !sp_die_read(place->unit, place->function->offset, &die))
        return NULL;
    SP_TRY(sp_name_die(&self->dwarf_names, &die, &named));
    bool symbol_says_more =
        frame->symbol && named->is_terse && (!named->name.file || sp_is_mangled(frame->symbol));
    if (!named->name.function || symbol_says_more)
        return NULL;
    bool is_variant;
    frame->name = named->name;
    frame->symbol = frame->symbol ? frame->symbol : named->symbol;
    frame->unnamed = false;
    return sp_name_variant(&self->symbol_names, place->function->start, &frame->name, &is_variant);
}

/* `position` comes with that of the address, and leaves with that of the outermost call. */
static struct sp_error *add_inlined_frames(struct sp_symbolizer *self,
                                           const struct sp_code_place *place,
                                           struct sp_named_frame *position, sp_named_frames *frames)
{
    size_t first = frames->count;
    for (uint32_t number = place->innermost_call; number;) {
        const struct sp_inlined_call *call = &place->function->calls.items[number - 1];
        const struct sp_dwarf_name *named;
        struct sp_die die;
        number = call->caller;
        if (!sp_die_read(place->unit, call->offset, &die))
            continue;
        SP_TRY(sp_name_die(&self->dwarf_names, &die, &named));
        if (named->name.function && frames->count - first < MOST_INLINED_FRAMES)
            SP_TRY(sp_vector_push(frames,
                                  (struct sp_named_frame){named->name, named->symbol,
                                                          position->file, position->line, false}));
        position->line = (uint32_t)sp_die_number(&die, SP_DIE_CALL_LINE);
        position->file = NULL;
        if (sp_die_has(&die, SP_DIE_CALL_FILE))
            SP_TRY(
                sp_unit_file(place->unit, sp_die_number(&die, SP_DIE_CALL_FILE), &position->file));
    }
    return NULL;
}

struct sp_error *sp_symbolizer_resolve(struct sp_symbolizer *self, uint64_t address,
                                       sp_named_frames *frames)
{
    struct sp_named_frame frame = {0};
    const char *stub_target;
    SP_TRY(sp_plt_target(&self->plt, self->module, self->symbols, address, &stub_target));
    if (stub_target) {
        SP_TRY(name_stub(self, stub_target, &frame));
        return sp_vector_push(frames, frame);
    }
    struct sp_code_place place;
    SP_TRY(sp_code_index_find(&self->code, address, &place));
    if (place.unit)
        SP_TRY(sp_unit_line(place.unit, address, &frame.file, &frame.line));
    SP_TRY(add_inlined_frames(self, &place, &frame, frames));
    SP_TRY(name_without_dwarf(self, address, &frame));
    if (place.unit && place.function)
        SP_TRY(name_from_dwarf(self, &place, &frame));
    return sp_vector_push(frames, frame);
}

struct sp_error *sp_symbolizer_extent(struct sp_symbolizer *self, uint64_t address,
                                      struct sp_span *extent)
{
    const struct sp_symbol *symbol;
    struct sp_go_place go;
    SP_TRY(find_symbol(self, address, &symbol));
    SP_TRY(sp_routine_index_frame(&self->routines, address, extent));
    if (symbol && symbol->has_size) {
        *extent = (struct sp_span){.start = symbol->address, .end = symbol->end};
    } else if (sp_go_table_find(&self->routines.go_table, address, &go)) {
        *extent = (struct sp_span){.start = go.start, .end = go.end};
    } else if (symbol && !extent->end) {
        const sp_spans *all = &self->symbols->by_address;
        size_t next = sp_spans_count_up_to(all, address);
        *extent = (struct sp_span){.start = symbol->address, .end = symbol->end};
        if (next < all->count)
            extent->end = SP_MIN(extent->end, all->items[next].start);
    } else if (!extent->end) {
        struct sp_routine routine;
        SP_TRY(sp_routine_index_find(&self->routines, address, &routine));
        *extent = (struct sp_span){.start = routine.start, .end = routine.end};
    }
    return NULL;
}

struct sp_error *sp_symbolizer_name_reference(struct sp_symbolizer *self, uint64_t address,
                                              const char **function)
{
    const char *import;
    uint64_t target;
    *function = NULL;
    SP_TRY(sp_plt_slot(&self->plt, self->module, self->symbols, address, &import, &target));
    if (import) {
        struct sp_function_name name = {0};
        SP_TRY(sp_demangle(import, &self->strings, &name));
        *function = name.function;
        return NULL;
    }
    if (!target)
        target = address;
    struct sp_span extent;
    SP_TRY(sp_symbolizer_extent(self, target, &extent));
    if (!extent.end || extent.start != target)
        return NULL;
    struct sp_named_frame frame = {0};
    SP_TRY(name_without_dwarf(self, target, &frame));
    *function = frame.name.function;
    return NULL;
}
