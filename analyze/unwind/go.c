#include "analyze/unwind/go.h"

#include "analyze/module/routine_index.h"

enum {
    CODE_WINDOW = 16,
    /* runtime.cgocall calls runtime.asmcgocall sooner than this. */
    LONGEST_SEARCH = 1024,
};

enum sp_rule_kind sp_go_rule_kind(const char *function)
{
    static const struct {
        const char *name;
        enum sp_rule_kind kind;
    } functions[] = {
        {"runtime.goexit", SP_RULE_OUTERMOST},
        {"runtime.mstart", SP_RULE_OUTERMOST},
        {"runtime.rt0_go", SP_RULE_OUTERMOST},
        {"runtime.asmcgocall", SP_RULE_GO_CALLS_C},
        {"runtime.systemstack", SP_RULE_SWITCHES_STACK},
        {"runtime.morestack", SP_RULE_SWITCHES_STACK},
        {"runtime.mcall", SP_RULE_SWITCHES_STACK},
        {"runtime.cgocallback", SP_RULE_SWITCHES_STACK},
        {"runtime.nanotime1", SP_RULE_SWITCHES_STACK},
        {"runtime.walltime", SP_RULE_SWITCHES_STACK},
        {"time.now", SP_RULE_SWITCHES_STACK},
    };
    for (size_t i = 0; i < SP_COUNT_OF(functions); i++) {
        size_t length = strlen(functions[i].name);
        if (strncmp(function, functions[i].name, length) == 0 &&
            (!function[length] || strcmp(function + length, ".abi0") == 0))
            return functions[i].kind;
    }
    return SP_RULE_NONE;
}

/* `start` is where `function` is mapped. */
static struct sp_error *find_call_into_c(const struct sp_address_space *space,
                                         const struct sp_site *function, uint64_t start,
                                         const struct sp_site **call)
{
    struct sp_text text;
    if (!sp_module_text(function->binary->module, function->address, &text))
        return NULL;
    for (uint64_t offset = 0; offset < LONGEST_SEARCH;) {
        struct sp_bytes code = sp_text_from(&text, function->address + offset);
        if (!code.size)
            break;
        struct sp_instruction instruction = sp_instruction_decode(text.arch, code, start + offset);
        offset += instruction.length;
        if (instruction.kind == SP_INSTRUCTION_RETURN)
            break;
        if (instruction.kind != SP_INSTRUCTION_CALL || !instruction.has_target)
            continue;
        const struct sp_site *callee;
        SP_TRY(sp_site_at(space, instruction.target, &callee));
        if (callee && callee->rule->kind == SP_RULE_GO_CALLS_C)
            return sp_site_at(space, start + offset - 1, call);
    }
    return NULL;
}

struct sp_error *sp_go_skipped_caller(const struct sp_address_space *space, uint64_t return_address,
                                      const struct sp_site **skipped, bool *fits)
{
    const struct sp_site *caller, *owner;
    *skipped = NULL;
    *fits = false;
    SP_TRY(sp_site_at(space, return_address - 1, &caller));
    if (!caller || !caller->is_go)
        return NULL;
    uint8_t buffer[2 * CODE_WINDOW];
    int64_t distance;
    struct sp_code code =
        sp_site_code(caller, caller->address + 1, CODE_WINDOW, CODE_WINDOW, buffer);
    if (sp_site_architecture(caller)->call_before(code, &distance) != SP_DIRECT_CALL)
        return NULL;
    uint64_t target = return_address + (uint64_t)distance;
    SP_TRY(sp_site_at(space, target, &owner));
    if (!owner || !owner->is_go)
        return NULL;
    if (owner->rule->kind != SP_RULE_GO_CALLS_C)
        SP_TRY(find_call_into_c(space, owner, target, skipped));
    *fits = *skipped || owner->rule->kind == SP_RULE_GO_CALLS_C;
    return NULL;
}
