#include "analyze/goroutine/code.h"

#include "analyze/module/module_files.h"
#include "analyze/module/routine_index.h"

enum {
    /* cgo's Go function calls runtime.cgocall within so many bytes of its start. */
    LONGEST_WAY_TO_C = 4096,
};

void sp_go_code_free(struct sp_go_code *code)
{
    sp_calls_free(&code->calls);
    sp_vector_free(&code->sites);
    SP_FOR_EACH (symbolizer, &code->symbolizers) {
        if (*symbolizer)
            sp_symbolizer_destroy(*symbolizer);
    }
    sp_vector_free(&code->symbolizers);
    sp_map_free(&code->wrappers);
    sp_map_free(&code->verdicts);
    sp_map_free(&code->inlined);
}

static struct sp_error *describe(struct sp_site_table *table, const struct sp_site *site,
                                 struct sp_go_site *described)
{
    struct sp_go_function function;
    SP_TRY(sp_site_go_function(table, site, &function));
    *described = (struct sp_go_site){.function = sp_function_at(site, function.start),
                                     .frame_size = function.frame_size,
                                     .is_root = site->rule->kind == SP_RULE_OUTERMOST};
    uint64_t target;
    if (sp_site_calls_directly(site, &target))
        described->callee = sp_function_at(site, target);
    return NULL;
}

struct sp_error *sp_go_describe(struct sp_go_code *code, uint32_t number, struct sp_go_site *site)
{
    struct sp_site_table *table = code->calls.table;
    if (number >= code->sites.count)
        SP_TRY(sp_vector_resize(&code->sites, number + 1));
    if (!code->sites.items[number].function)
        SP_TRY(describe(table, sp_site_numbered(table, number), &code->sites.items[number]));
    *site = code->sites.items[number];
    return NULL;
}

/* The last pointer to code that the function loads before its call; 0 if there is none. */
static struct sp_error *find_wrapper(struct sp_site_table *table, const struct sp_site *caller,
                                     uint64_t *wrapper)
{
    const struct sp_module *module = caller->binary->module;
    struct sp_go_function function;
    struct sp_text text;
    SP_TRY(sp_site_go_function(table, caller, &function));
    uint64_t address = function.start;
    *wrapper = 0;
    if (caller->address - address > LONGEST_WAY_TO_C || !sp_module_text(module, address, &text))
        return NULL;
    while (address < caller->address) {
        struct sp_bytes code = sp_text_from(&text, address);
        if (!code.size)
            break;
        struct sp_instruction instruction = sp_instruction_decode(text.arch, code, address);
        address += instruction.length;
        if (!instruction.has_reference)
            continue;
        struct sp_bytes data = sp_elf_file_bytes_at(module->binary, instruction.reference);
        uint64_t pointer = sp_elf_file_pointer_in(module->binary, data, instruction.reference);
        if (pointer && sp_module_text(module, pointer, &(struct sp_text){0}))
            *wrapper = pointer;
    }
    return NULL;
}

static struct sp_error *wrapper_of(struct sp_go_code *code, const struct sp_site *caller,
                                   uint64_t *wrapper)
{
    const struct sp_map_entry *known = sp_map_find(&code->wrappers, caller->number);
    if (known) {
        *wrapper = known->value;
        return NULL;
    }
    SP_TRY(find_wrapper(code->calls.table, caller, wrapper));
    return sp_map_set(&code->wrappers, caller->number, *wrapper);
}

struct sp_error *sp_go_judge_c_call(struct sp_go_code *code, uint32_t caller, uint32_t callee,
                                    enum sp_call_verdict *verdict)
{
    struct sp_site_table *table = code->calls.table;
    uint64_t key = (uint64_t)caller << 32 | callee, wrapper;
    const struct sp_map_entry *known = sp_map_find(&code->verdicts, key);
    if (known) {
        *verdict = (enum sp_call_verdict)known->value;
        return NULL;
    }
    const struct sp_site *site = sp_site_numbered(table, caller);
    SP_TRY(wrapper_of(code, site, &wrapper));
    *verdict = SP_CALL_MAY_LEAD_HERE;
    if (wrapper)
        SP_TRY(
            sp_judge_target(&code->calls, site, wrapper, sp_site_numbered(table, callee), verdict));
    return sp_map_set(&code->verdicts, key, *verdict);
}

struct sp_error *sp_go_inlined_at(struct sp_go_code *code, uint32_t number, uint64_t *functions)
{
    const struct sp_map_entry *known = sp_map_find(&code->inlined, number);
    if (known) {
        *functions = known->value;
        return NULL;
    }
    const struct sp_site *site = sp_site_numbered(code->calls.table, number);
    if (site->binary->number >= code->symbolizers.count)
        SP_TRY(sp_vector_resize(&code->symbolizers, site->binary->number + 1));
    struct sp_symbolizer **symbolizer = &code->symbolizers.items[site->binary->number];
    if (!*symbolizer)
        SP_TRY(sp_symbolizer_create(site->binary->module, symbolizer));
    SP_AUTO_VECTOR sp_named_frames frames = {0};
    SP_TRY(sp_symbolizer_resolve(*symbolizer, site->address, &frames));
    *functions = 0;
    SP_FOR_EACH (frame, &frames) {
        const char *name = frame->name.function;
        const uint64_t parts[] = {*functions, sp_hash(name, strlen(name))};
        *functions = sp_hash(parts, sizeof parts);
    }
    return sp_map_set(&code->inlined, number, *functions);
}
