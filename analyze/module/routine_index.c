#include "analyze/module/routine_index.h"

#include "analyze/module/cfi_view.h"
#include "analyze/module/module_files.h"

void sp_routine_index_open(struct sp_routine_index *index, const struct sp_module *module,
                           const struct sp_symbol_table *symbols)
{
    *index = (struct sp_routine_index){.module = module, .symbols = symbols};
    index->is_go = sp_go_table_open(module->binary, &index->go_table);
}

const char *sp_routine_index_go_name(const struct sp_routine_index *index, uint64_t address)
{
    struct sp_go_place place;
    if (!index->is_go)
        return NULL;
    if (sp_go_table_find(&index->go_table, address, &place))
        return place.function;
    /* The table of a Go before 1.18 is not read. Every Go name has a package. */
    const struct sp_symbol *symbol = sp_symbol_table_find(index->symbols, address);
    return symbol && strchr(symbol->name, '.') ? symbol->name : NULL;
}

void sp_routine_index_free(struct sp_routine_index *index)
{
    SP_MAP_FOR_EACH (gap, &index->gaps)
        sp_routines_destroy(gap->pointer);
    sp_map_free(&index->gaps);
    sp_frame_index_free(&index->frames);
    sp_section_copies_free(&index->copies);
}

bool sp_module_text(const struct sp_module *module, uint64_t address, struct sp_text *text)
{
    const struct sp_elf_file *binary = module->binary;
    if (!binary || !binary->is_64_bit || !sp_arch_name(binary->machine))
        return false;
    SP_FOR_EACH (segment, &binary->segments) {
        *text = (struct sp_text){binary->machine, segment->address, segment->stored};
        bool wraps = segment->address + segment->stored.size < segment->address;
        if (segment->type == PT_LOAD && segment->flags & PF_X && !wraps &&
            sp_text_from(text, address).size)
            return true;
    }
    return false;
}

static struct sp_error *open_frames(struct sp_routine_index *index)
{
    const struct sp_elf_file *binary = index->module->binary;
    uint64_t code_end;
    index->has_frames = true;
    index->frames.frames = sp_eh_frames_of(binary);
    sp_elf_file_code_extent(binary, &index->frames.code_start, &code_end);
    const struct sp_elf_file *file = sp_module_file_with(index->module, ".debug_frame");
    return sp_section_contents(file, sp_elf_file_section(file, ".debug_frame"), &index->copies,
                               &index->frames.frames.debug_frame.bytes);
}

struct sp_error *sp_routine_index_frame(struct sp_routine_index *index, uint64_t address,
                                        struct sp_span *range)
{
    *range = (struct sp_span){0};
    if (!index->module->binary)
        return NULL;
    if (!index->has_frames)
        SP_TRY(open_frames(index));
    return sp_frame_index_find(&index->frames, address, range);
}

/* Read-only data may share the segment. */
static void narrow_to_section(const struct sp_elf_file *binary, uint64_t address,
                              struct sp_span *gap)
{
    SP_FOR_EACH (section, &binary->sections) {
        if (section->flags & SHF_EXECINSTR && address - section->address < section->size) {
            gap->start = SP_MAX(gap->start, section->address);
            gap->end =
                address + SP_MIN(gap->end - address, section->size - (address - section->address));
        }
    }
}

struct sp_error *sp_routine_index_find(struct sp_routine_index *index, uint64_t address,
                                       struct sp_routine *routine)
{
    const struct sp_symbol *symbol = sp_symbol_table_find(index->symbols, address);
    if (symbol && symbol->has_size) {
        *routine = (struct sp_routine){symbol->address, symbol->end,
                                       .is_fragment = strstr(symbol->name, ".cold")};
        return NULL;
    }
    struct sp_go_place go;
    if (sp_go_table_find(&index->go_table, address, &go)) {
        *routine = (struct sp_routine){go.start, .end = go.end};
        return NULL;
    }
    struct sp_span described;
    SP_TRY(sp_routine_index_frame(index, address, &described));
    *routine = (struct sp_routine){described.start, .end = described.end};
    struct sp_text text;
    if (described.end || !sp_module_text(index->module, address, &text))
        return NULL;

    struct sp_span gap = {.start = text.address, .end = text.address + text.bytes.size};
    narrow_to_section(index->module->binary, address, &gap);
    sp_spans_narrow_to_gap(&index->symbols->by_address, address, &gap);
    sp_frame_index_narrow_to_gap(&index->frames, address, &gap);
    if (address < gap.start || gap.end - gap.start > SP_MOST_UNDESCRIBED_BYTES)
        return NULL;
    struct sp_map_entry *entry = sp_map_insert(&index->gaps, gap.start);
    SP_TRY_ALLOC(entry);
    struct sp_routines *routines = entry->pointer;
    if (!routines)
        SP_TRY(sp_routines_create(&text, gap.start, gap.end, &routines));
    entry->pointer = routines;
    return sp_routines_find(routines, address, routine);
}
