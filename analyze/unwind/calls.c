#include "analyze/unwind/calls.h"

#include <elf.h>

#include "analyze/disassemble/instruction.h"
#include "analyze/dwarf/frame_index.h"
#include "analyze/module/cfi_view.h"
#include "analyze/module/module_files.h"
#include "analyze/module/plt.h"
#include "analyze/module/routine_index.h"

/* In place of an export's address, where the loader chooses among several. */
#define AMBIGUOUS UINT64_MAX

enum {
    /* A search that would go further than these gives up. */
    MOST_FUNCTIONS = 16,
    MOST_SEARCHED_BYTES = 1 << 16,
};

/* Functions are told by their CFI here. Sorting a large library's symbols would take too long. */
struct sp_called_module {
    const struct sp_module *module;
    struct sp_frame_index frames;
    struct sp_plt plt;
    struct sp_map exports; /* from the hash of a name to its address */
    bool has_exports;
};

struct called_function {
    struct sp_called_module *module;
    struct sp_span range;
};

/* Follows the tail calls from a call's target, in search of an address in a module. */
struct call_search {
    struct sp_called_module *module;
    uint64_t sought;
    struct called_function functions[MOST_FUNCTIONS];
    size_t function_count, searched_bytes;
    enum sp_call_verdict verdict;
};

void sp_calls_free(struct sp_calls *calls)
{
    SP_FOR_EACH (entry, &calls->modules) {
        struct sp_called_module *module = *entry;
        if (!module)
            continue;
        sp_frame_index_free(&module->frames);
        sp_plt_free(&module->plt);
        sp_map_free(&module->exports);
        free(module);
    }
    sp_vector_free(&calls->modules);
    sp_map_free(&calls->verdicts);
    sp_vector_free(&calls->functions);
}

/* The site's code can be read. */
static struct sp_error *module_of(struct sp_calls *calls, const struct sp_site *site,
                                  struct sp_called_module **module)
{
    uint32_t number = site->binary->number;
    if (number >= calls->modules.count)
        SP_TRY(sp_vector_resize(&calls->modules, number + 1));
    *module = calls->modules.items[number];
    if (*module)
        return NULL;
    SP_TRY_ALLOC(*module = calloc(1, sizeof **module));
    calls->modules.items[number] = *module;
    const struct sp_elf_file *binary = site->binary->module->binary;
    uint64_t code_end;
    (*module)->module = site->binary->module;
    (*module)->frames.frames = sp_eh_frames_of(binary);
    sp_elf_file_code_extent(binary, &(*module)->frames.code_start, &code_end);
    return NULL;
}

static uint64_t hash_of_name(const char *name)
{
    return sp_hash(name, strlen(name));
}

static struct sp_error *read_exports(struct sp_called_module *module)
{
    const struct sp_elf_file *binary = module->module->binary;
    const struct sp_elf_section *section = sp_elf_file_section_of_type(binary, SHT_DYNSYM);
    module->has_exports = true;
    if (!section)
        return NULL;
    const struct sp_raw_symbols symbols = sp_raw_symbols_of(binary, section);
    Elf64_Sym symbol;
    const char *name;
    for (uint64_t index = 0; sp_raw_symbol(&symbols, index, &symbol, &name); index++) {
        if (symbol.st_shndx == SHN_UNDEF)
            continue;
        struct sp_map_entry *entry = sp_map_insert(&module->exports, hash_of_name(name));
        SP_TRY_ALLOC(entry);
        bool has_other_version = entry->value && entry->value != symbol.st_value;
        bool is_ifunc = ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC;
        entry->value = has_other_version || is_ifunc ? AMBIGUOUS : symbol.st_value;
    }
    return NULL;
}

static void allow(struct call_search *search, enum sp_call_verdict verdict)
{
    search->verdict = SP_MAX(search->verdict, verdict);
}

static bool holds(struct sp_span function, uint64_t address)
{
    return address >= function.start && address < function.end;
}

static struct sp_error *enter_function(struct call_search *search, struct sp_called_module *module,
                                       uint64_t address)
{
    for (size_t i = 0; i < search->function_count; i++) {
        if (search->functions[i].module == module && holds(search->functions[i].range, address))
            return NULL;
    }
    struct sp_span range;
    SP_TRY(sp_frame_index_find(&module->frames, address, &range));
    search->searched_bytes += range.end - range.start;
    if (module == search->module && holds(range, address) && holds(range, search->sought))
        allow(search, SP_CALL_LEADS_HERE);
    else if (!holds(range, address) || search->function_count == MOST_FUNCTIONS ||
             search->searched_bytes > MOST_SEARCHED_BYTES)
        allow(search, SP_CALL_MAY_LEAD_HERE);
    else
        search->functions[search->function_count++] = (struct called_function){module, range};
    return NULL;
}

static struct sp_error *enter_stub(struct call_search *search, struct sp_called_module *owner,
                                   uint64_t address)
{
    static const struct sp_symbol_table no_symbols;
    const char *name;
    SP_TRY(sp_plt_target(&owner->plt, owner->module, &no_symbols, address, &name));
    if (!name) {
        allow(search, SP_CALL_MAY_LEAD_HERE);
        return NULL;
    }
    if (!search->module->has_exports)
        SP_TRY(read_exports(search->module));
    const struct sp_map_entry *export = sp_map_find(&search->module->exports, hash_of_name(name));
    if (export)
        return enter_function(search, search->module, export->value);
    allow(search, SP_CALL_LEAVES_MODULE);
    return NULL;
}

/* `address` is the target of a call or jump in `owner`. */
static struct sp_error *enter(struct call_search *search, struct sp_called_module *owner,
                              uint64_t address)
{
    if (sp_module_in_plt(owner->module, address))
        return enter_stub(search, owner, address);
    return enter_function(search, owner, address);
}

static struct sp_error *follow_jumps(struct call_search *search, struct called_function called)
{
    struct sp_span function = called.range;
    struct sp_text text;
    /* Assembly may run on into the next routine. So it may seem where the code cannot be read. */
    bool runs_on = true;
    bool has_text = sp_module_text(called.module->module, function.start, &text);
    for (uint64_t address = function.start; has_text && address < function.end;) {
        struct sp_bytes code = sp_text_from(&text, address);
        if (!code.size || search->verdict == SP_CALL_LEADS_HERE)
            break;
        struct sp_instruction instruction = sp_instruction_decode(text.arch, code, address);
        address += instruction.length;
        bool is_jump = instruction.kind == SP_INSTRUCTION_JUMP ||
                       instruction.kind == SP_INSTRUCTION_CONDITIONAL_JUMP;
        /* A retpoline jumps through a pointer by calling into itself. */
        bool is_retpoline = instruction.kind == SP_INSTRUCTION_CALL && instruction.has_target &&
                            holds(function, instruction.target) &&
                            instruction.target != function.start;
        if (is_jump && instruction.has_target)
            SP_TRY(enter(search, called.module, instruction.target));
        else if (is_jump || is_retpoline || instruction.kind == SP_INSTRUCTION_INVALID)
            allow(search, SP_CALL_MAY_LEAD_HERE);
        if (!instruction.is_padding)
            runs_on = instruction.kind == SP_INSTRUCTION_PLAIN ||
                      instruction.kind == SP_INSTRUCTION_CONDITIONAL_JUMP;
    }
    if (runs_on)
        allow(search, SP_CALL_MAY_LEAD_HERE);
    return NULL;
}

struct sp_error *sp_judge_target(struct sp_calls *calls, const struct sp_site *caller,
                                 uint64_t target, const struct sp_site *callee,
                                 enum sp_call_verdict *verdict)
{
    *verdict = SP_CALL_MAY_LEAD_HERE;
    /* A signal interrupts any instruction, also the one after a call. */
    if (sp_site_architecture(callee) != sp_site_architecture(caller) ||
        caller->return_kind != SP_RETURN_AFTER_CALL || callee->rule->signal_frame ||
        callee->in_signal_return || sp_module_in_plt(callee->binary->module, callee->address))
        return NULL;
    struct call_search search = {.sought = callee->address, .verdict = SP_CALL_LEADS_ELSEWHERE};
    struct sp_called_module *owner;
    SP_TRY(module_of(calls, callee, &search.module));
    SP_TRY(module_of(calls, caller, &owner));
    SP_TRY(enter(&search, owner, target));
    for (size_t i = 0; i < search.function_count && search.verdict != SP_CALL_LEADS_HERE; i++)
        SP_TRY(follow_jumps(&search, search.functions[i]));
    *verdict = search.verdict;
    return NULL;
}

struct sp_error *sp_judge_call(struct sp_calls *calls, uint32_t caller, uint32_t callee,
                               enum sp_call_verdict *verdict)
{
    uint64_t key = (uint64_t)caller << 32 | callee;
    const struct sp_map_entry *known = sp_map_find(&calls->verdicts, key);
    if (known) {
        *verdict = (enum sp_call_verdict)known->value;
        return NULL;
    }
    const struct sp_site *site = sp_site_numbered(calls->table, caller);
    uint64_t target;
    *verdict = SP_CALL_MAY_LEAD_HERE;
    if (sp_site_calls_directly(site, &target))
        SP_TRY(
            sp_judge_target(calls, site, target, sp_site_numbered(calls->table, callee), verdict));
    return sp_map_set(&calls->verdicts, key, *verdict);
}

static struct sp_error *find_function(struct sp_calls *calls, const struct sp_site *site,
                                      uint64_t *function)
{
    *function = site->number;
    if (!sp_site_architecture(site))
        return NULL;
    struct sp_called_module *module;
    struct sp_span range;
    SP_TRY(module_of(calls, site, &module));
    SP_TRY(sp_frame_index_find(&module->frames, site->address, &range));
    if (!holds(range, site->address) && site->rule->kind == SP_RULE_NONE) {
        const struct sp_site_frame *frame;
        SP_TRY(sp_site_read_frame(calls->table, site, true, &frame));
        range = (struct sp_span){.start = frame->routine.start, .end = frame->routine.end};
    }
    if (holds(range, site->address))
        *function = sp_function_at(site, range.start);
    return NULL;
}

struct sp_error *sp_function_of_site(struct sp_calls *calls, uint32_t site, uint64_t *function)
{
    if (site >= calls->functions.count)
        SP_TRY(sp_vector_resize(&calls->functions, site + 1));
    if (!calls->functions.items[site])
        SP_TRY(find_function(calls, sp_site_numbered(calls->table, site),
                             &calls->functions.items[site]));
    *function = calls->functions.items[site];
    return NULL;
}
