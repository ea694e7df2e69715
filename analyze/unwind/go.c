#include "analyze/unwind/go.h"

#include "analyze/module/routine_index.h"

enum {
    LONGEST_RUNTIME_FUNCTION = 1 << 15,
    /* A closure's code follows that of the function that holds it, and of its earlier closures. */
    MOST_CLOSURES = 8,
    LONGEST_PADDING = 64,
};

enum sp_rule_kind sp_go_rule_kind(const char *function, bool is_calling)
{
    static const struct {
        const char *name;
        enum sp_rule_kind kind;
        bool starts_afresh; /* it calls from the top of the thread's stack, and never returns */
    } functions[] = {
        {"runtime.goexit", SP_RULE_OUTERMOST, false},
        {"runtime.mstart", SP_RULE_OUTERMOST, false},
        {"runtime.rt0_go", SP_RULE_OUTERMOST, false},
        {"runtime.asmcgocall", SP_RULE_GO_CALLS_C, false},
        {"runtime.systemstack", SP_RULE_GO_SYSTEM_STACK, false},
        {"runtime.nanotime1", SP_RULE_GO_SYSTEM_STACK, false},
        {"runtime.walltime", SP_RULE_GO_SYSTEM_STACK, false},
        {"time.now", SP_RULE_GO_SYSTEM_STACK, false},
        {"runtime.morestack", SP_RULE_SWITCHES_STACK, true},
        {"runtime.mcall", SP_RULE_SWITCHES_STACK, true},
        {"runtime.cgocallback", SP_RULE_SWITCHES_STACK, false},
    };
    for (size_t i = 0; i < SP_COUNT_OF(functions); i++) {
        size_t length = strlen(functions[i].name);
        if (strncmp(function, functions[i].name, length) == 0 &&
            (!function[length] || strcmp(function + length, ".abi0") == 0))
            return is_calling && functions[i].starts_afresh ? SP_RULE_OUTERMOST : functions[i].kind;
    }
    return SP_RULE_NONE;
}

/* A search for the call of a function that leaves the goroutine's stack. Addresses are the file's.
 */
struct switch_search {
    const struct sp_address_space *space;
    const struct sp_site *switcher;
    uint64_t bias;    /* from the file's addresses to the process's */
    uint64_t closure; /* the function that the switcher has called, or 0 */
    /* Of the function that was read last: all its calls, and those that hand over the closure. */
    unsigned calls, closure_calls;
    uint64_t call_end, closure_call_end;
};

static struct sp_error *routine_at(const struct switch_search *search, uint64_t address,
                                   struct sp_routine *routine)
{
    const struct sp_site *site;
    const struct sp_site_frame *frame;
    *routine = (struct sp_routine){0};
    SP_TRY(sp_site_at(search->space, search->bias + address, &site));
    if (!site || !site->is_go || site->binary != search->switcher->binary)
        return NULL;
    SP_TRY(sp_site_read_frame(search->space->cache->table, site, true, &frame));
    *routine = frame->routine;
    return NULL;
}

static struct sp_error *is_switcher(const struct switch_search *search, uint64_t address, bool *is)
{
    const struct sp_site *site;
    SP_TRY(sp_site_at(search->space, search->bias + address, &site));
    *is = site && site->rule->kind == search->switcher->rule->kind;
    return NULL;
}

/* A closure without variables is a constant, whose first word is the address of its code. */
static bool names_closure(const struct switch_search *search, uint64_t reference)
{
    uint64_t word = 0;
    sp_module_read(search->switcher->binary->module, reference, &word, sizeof word);
    return search->closure && (reference == search->closure || word == search->closure);
}

static struct sp_error *read_calls(struct switch_search *search, struct sp_routine function)
{
    struct sp_text text;
    bool has_closure = false;
    search->calls = 0;
    search->closure_calls = 0;
    if (function.end - function.start > LONGEST_RUNTIME_FUNCTION ||
        !sp_module_text(search->switcher->binary->module, function.start, &text))
        return NULL;
    for (uint64_t address = function.start; address < function.end;) {
        struct sp_bytes code = sp_text_from(&text, address);
        if (!code.size)
            break;
        struct sp_instruction instruction = sp_instruction_decode(text.arch, code, address);
        address += instruction.length;
        if (instruction.has_reference && names_closure(search, instruction.reference))
            has_closure = true;
        bool switches = false;
        if (instruction.kind == SP_INSTRUCTION_CALL && instruction.has_target)
            SP_TRY(is_switcher(search, instruction.target, &switches));
        if (!switches)
            continue;
        search->calls++;
        search->call_end = address;
        if (has_closure) {
            search->closure_calls++;
            search->closure_call_end = address;
        }
        has_closure = false;
    }
    return NULL;
}

/* `*call_end` stays 0 unless one call fits. */
static struct sp_error *find_call_in(struct switch_search *search, uint64_t start,
                                     uint64_t *call_end)
{
    struct sp_routine function;
    SP_TRY(routine_at(search, start, &function));
    SP_TRY(read_calls(search, function));
    if (search->closure_calls == 1)
        *call_end = search->closure_call_end;
    else if (search->calls == 1)
        *call_end = search->call_end;
    return NULL;
}

static struct sp_error *routine_before(const struct switch_search *search, uint64_t start,
                                       struct sp_routine *routine)
{
    *routine = (struct sp_routine){0};
    for (unsigned back = 1; back <= LONGEST_PADDING && !routine->start; back++)
        SP_TRY(routine_at(search, start - back, routine));
    return NULL;
}

/* For a caller that no call names: a goroutine's first function, or one called through a pointer.
 */
static struct sp_error *find_call_near_closure(struct switch_search *search, uint64_t *call_end)
{
    struct sp_routine function = {.start = search->closure};
    for (unsigned i = 0; i < MOST_CLOSURES && function.start && !*call_end; i++) {
        SP_TRY(routine_before(search, function.start, &function));
        SP_TRY(read_calls(search, function));
        if (search->closure_calls == 1)
            *call_end = search->closure_call_end;
    }
    return NULL;
}

/* Fills in the answer. `caller` is the site of `return_address`. */
static struct sp_error *find_skipped_caller(const struct sp_address_space *space,
                                            const struct sp_site *caller, uint64_t return_address,
                                            struct sp_cached_go_call *call)
{
    struct sp_site_table *table = space->cache->table;
    struct switch_search search = {.space = space,
                                   .switcher = sp_site_numbered(table, call->switcher),
                                   .bias = sp_inside_call(return_address) - caller->address};
    if (caller->binary != search.switcher->binary)
        return NULL;
    uint64_t target = 0, call_end = 0;
    bool is_direct = sp_site_calls_directly(caller, &target);
    if (is_direct)
        SP_TRY(is_switcher(&search, target, &call->fits));
    if (call->fits)
        return NULL;

    if (call->callee) {
        struct sp_routine closure;
        SP_TRY(routine_at(&search, sp_site_numbered(table, call->callee)->address, &closure));
        search.closure = closure.start;
    }
    if (is_direct)
        SP_TRY(find_call_in(&search, target, &call_end));
    else
        SP_TRY(find_call_near_closure(&search, &call_end));
    const struct sp_site *skipped = NULL;
    if (call_end)
        SP_TRY(sp_site_at(space, sp_inside_call(search.bias + call_end), &skipped));
    call->skipped = skipped ? skipped->number : 0;
    call->fits = skipped;
    return NULL;
}

struct sp_error *sp_go_skipped_caller(const struct sp_address_space *space,
                                      const struct sp_walk *walk, uint64_t return_address,
                                      const struct sp_site **skipped, bool *fits)
{
    struct sp_site_table *table = space->cache->table;
    const struct sp_site *caller;
    *skipped = NULL;
    *fits = false;
    SP_TRY(sp_site_at(space, sp_inside_call(return_address), &caller));
    if (!caller || !caller->is_go)
        return NULL;
    struct sp_cached_go_call call = {.switcher = walk->sites[walk->depth - 1],
                                     .caller = caller->number};
    if (walk->depth > 1 && sp_site_numbered(table, walk->sites[walk->depth - 2])->is_go)
        call.callee = walk->sites[walk->depth - 2];
    uint64_t key = ((uint64_t)call.caller << 32 | call.callee) + call.switcher;
    struct sp_cached_go_call *cached = &space->cache->go_calls[key % SP_CACHED_GO_CALLS];
    if (cached->switcher != call.switcher || cached->callee != call.callee ||
        cached->caller != call.caller) {
        SP_TRY(find_skipped_caller(space, caller, return_address, &call));
        *cached = call;
    }
    *fits = cached->fits;
    if (cached->skipped)
        *skipped = sp_site_numbered(table, cached->skipped);
    return NULL;
}

struct sp_error *sp_go_returns_from_c(const struct sp_address_space *space, uint64_t return_address,
                                      bool *returns)
{
    const struct sp_site *caller, *callee = NULL;
    uint64_t target;
    SP_TRY(sp_site_at(space, sp_inside_call(return_address), &caller));
    if (caller && sp_site_calls_directly(caller, &target))
        SP_TRY(
            sp_site_at(space, sp_inside_call(return_address) - caller->address + target, &callee));
    *returns = callee && callee->rule->kind == SP_RULE_GO_CALLS_C;
    return NULL;
}
