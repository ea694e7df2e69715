#include "analyze/unwind/go.h"

#include "analyze/module/routine_index.h"
#include "formats/spool/far_words.h"

enum {
    CODE_WINDOW = 16,
    /* runtime.cgocall calls runtime.asmcgocall sooner than this. */
    LONGEST_SEARCH = 1024,
    MOST_FAR_WORDS = 1024,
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

/* cgo's wrapper of a function without a result jumps to it. 0 for any other. */
static uint64_t tail_call_target(const struct sp_site *wrapper)
{
    struct sp_text text;
    if (!sp_module_text(wrapper->binary->module, wrapper->address, &text))
        return 0;
    for (uint64_t address = wrapper->address; address - wrapper->address < LONGEST_SEARCH;) {
        struct sp_bytes code = sp_text_from(&text, address);
        if (!code.size)
            break;
        struct sp_instruction instruction = sp_instruction_decode(text.arch, code, address);
        if (instruction.kind == SP_INSTRUCTION_JUMP)
            return instruction.has_target ? instruction.target : instruction.reference;
        if (instruction.kind != SP_INSTRUCTION_PLAIN)
            break;
        address += instruction.length;
    }
    return 0;
}

struct goroutine_word {
    uint64_t value;
    uint64_t depth; /* below the stack's top */
};

/* The first word is runtime.asmcgocall's return address, the second is cgo's wrapper, and the
 * others are the callers' return addresses. */
struct goroutine_words {
    struct goroutine_word items[MOST_FAR_WORDS];
    size_t count;
};

/* A list that is too long counts as empty. */
static void read_words(struct sp_bytes bytes, struct goroutine_words *words)
{
    struct sp_far_words list = sp_far_words_over(bytes);
    uint64_t top = list.address;
    size_t first = MOST_FAR_WORDS;
    words->count = 0;
    while (sp_far_words_next(&list)) {
        if (!first)
            return;
        words->items[--first] = (struct goroutine_word){list.value, (uint32_t)(top - list.address)};
    }
    words->count = MOST_FAR_WORDS - first;
    memmove(words->items, &words->items[first], words->count * sizeof *words->items);
}

/* Whether the goroutine, when it was read, was calling the function that the sample is in. */
enum callee_match {
    OTHER_CALLEE,
    POSSIBLE_CALLEE, /* its wrapper jumps on, and the sample is in a library */
    SAME_CALLEE,
};

/* `callee` is the sample's outermost frame of C, and its function begins at `start`. */
static struct sp_error *match_callee(const struct sp_address_space *space,
                                     const struct goroutine_words *words,
                                     const struct sp_site *callee, uint64_t start,
                                     enum callee_match *match)
{
    const struct sp_site *skipped, *wrapper;
    bool fits;
    *match = OTHER_CALLEE;
    if (words->count < 2)
        return NULL;
    SP_TRY(sp_go_skipped_caller(space, words->items[0].value, &skipped, &fits));
    SP_TRY(sp_site_at(space, words->items[1].value, &wrapper));
    if (!fits || skipped || !wrapper || !sp_site_architecture(wrapper))
        return NULL;
    uint64_t target = tail_call_target(wrapper);
    if (callee->binary != wrapper->binary && target)
        *match = POSSIBLE_CALLEE;
    else if (callee->binary == wrapper->binary && (start == wrapper->address || start == target))
        *match = SAME_CALLEE;
    return NULL;
}

static struct sp_error *add_callers(const struct sp_address_space *space,
                                    const struct goroutine_words *words, uint64_t callee_key,
                                    struct sp_walk *walk)
{
    for (size_t i = 0; i < words->count && walk->ending != SP_END_COMPLETE; i++) {
        const struct sp_site *site;
        if (i == 1)
            continue;
        SP_TRY(sp_site_at(space, sp_inside_call(words->items[i].value), &site));
        if (!site || !site->is_go)
            break;
        if (site->rule->kind == SP_RULE_OUTERMOST)
            walk->ending = SP_END_COMPLETE;
        else if (site->return_kind != SP_RETURN_AFTER_CALL)
            break;
        walk->stack_pointers[walk->depth] = callee_key | words->items[i].depth;
        walk->sites[walk->depth++] = site->number;
    }
    return NULL;
}

struct sp_error *sp_go_walk_far(const struct sp_address_space *space,
                                const struct sp_sample_record *sample, const struct sp_walk *walk,
                                struct sp_walk *far_walk)
{
    far_walk->depth = 0;
    if (!(sample->flags & SP_SAMPLE_HAS_FAR_STACK) || walk->depth < 2 ||
        walk->depth + MOST_FAR_WORDS > SP_MAX_DEPTH)
        return NULL;
    struct sp_site_table *table = space->cache->table;
    const struct sp_site *callee = sp_site_numbered(table, walk->sites[walk->depth - 2]);
    const struct sp_site_frame *frame;
    if (!sp_site_architecture(callee))
        return NULL;
    SP_TRY(sp_site_read_frame(table, callee, walk->depth == 2, &frame));
    if (!frame->routine.start)
        return NULL;
    struct goroutine_words words;
    enum callee_match match;
    read_words(sample->far_stack.words, &words);
    SP_TRY(match_callee(space, &words, callee, frame->routine.start, &match));

    /* Calls of different functions at one depth are no evidence against each other. */
    uint64_t callee_key = match == POSSIBLE_CALLEE ? 0 : frame->routine.start << 32;
    memcpy(far_walk->sites, walk->sites, walk->depth * sizeof *walk->sites);
    memset(far_walk->stack_pointers, 0, walk->depth * sizeof *walk->stack_pointers);
    far_walk->stack_pointers[walk->depth - 1] = callee_key | sample->far_stack.goroutine_depth;
    far_walk->depth = walk->depth;
    far_walk->ending = SP_END_GO_STACK;
    return match == OTHER_CALLEE ? NULL : add_callers(space, &words, callee_key, far_walk);
}
