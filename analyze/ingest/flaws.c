#include "analyze/ingest/flaws.h"

#include "analyze/ingest/diagnose.h"

#define INFO SP_SEVERITY_INFO
#define WARNING SP_SEVERITY_WARNING
#define DEEPER "The stack was deeper than its copy, so the outermost callers are missing. "
#define UNTOUCHED                                                                                  \
    "The kernel's copy stops at a stack page that is not mapped in, such as part of a large "      \
    "local buffer that was never touched. "

enum {
    LARGEST_STACK_COPY = 65528
};

/* Where the subject is NULL, it is the module in which the stack ends. */
static const struct sp_note_record ending_notes[SP_ENDING_COUNT] = {
    [SP_END_STACK_SIZE] = {INFO, "truncated_stacks", "stack size",
                           DEEPER "Build with -fno-omit-frame-pointer.", 0},
    [SP_END_SHED] =
        {INFO, "truncated_stacks", "overload",
         "The recorder got too little of a CPU, and shortened the stack copies so as to keep the "
         "samples. Lower -F, or allow it a real-time priority with `ulimit -r 1`.",
         0},
    [SP_END_ATTACH] =
        {INFO, "truncated_stacks", "earlier wait",
         "These threads were waiting before the recording began. Only their stack pointer and PC "
         "can be read, and unwinding needed another register. Their next waits are whole.",
         0},
    [SP_END_UNTOUCHED_PAGE] = {INFO, "truncated_stacks", "untouched page",
                               UNTOUCHED
                               "Build with -fstack-clash-protection or -fno-omit-frame-pointer.",
                               0},
    [SP_END_OTHER_STACK] = {INFO, "truncated_stacks", "alternate signal stack",
                            "A signal handler ran on a stack of its own, and only that one is "
                            "copied. Build with -fno-omit-frame-pointer to see past it.",
                            0},
    [SP_END_SPLIT_STACK] = {INFO, "truncated_stacks", "split stack",
                            "The program went on in a new piece of stack, and only that one is "
                            "copied. Build with -fno-omit-frame-pointer to see past it.",
                            0},
    [SP_END_GO_STACK] =
        {INFO, "truncated_stacks", "Go callers",
         "The Go callers of C code are on another stack. The C code broke the frame-pointer chain "
         "to them, and they were seen too seldom or changed too quickly. Record for longer, or "
         "build it and its libraries with -fno-omit-frame-pointer.",
         0},
    [SP_END_DEPTH_LIMIT] = {INFO, "truncated_stacks", "depth limit",
                            "The stack has more than the limit of 8,192 frames.", 0},
    [SP_END_PYTHON_TORN] = {INFO, "broken_stacks", "Python frames",
                            "The thread was halfway through a call or a return, so its Python "
                            "frames did not add up, and are left out.",
                            0},
    [SP_END_PYTHON_MISSED] = {INFO, "truncated_stacks", "Python frames",
                              "These threads had moved on before their Python frames could be "
                              "read, as after a short wait, or reading them was not permitted.",
                              0},
    [SP_END_PYTHON_DEPTH] = {INFO, "truncated_stacks", "Python depth limit",
                             "The stack has more Python frames than the limit of about 2,000.", 0},
    [SP_END_PYTHON_UNPLACED] = {INFO, "truncated_stacks", "native frames among Python's",
                                "All Python frames are there. The outer native ones are left out, "
                                "as their places among those are not known.",
                                0},
    [SP_END_NO_UNWIND_INFO] =
        {INFO, "no_unwind_info", NULL,
         "Stacks end here, in code with neither usable CFI nor a frame pointer to trust. Build it "
         "with -fasynchronous-unwind-tables, or install its debug file.",
         0},
    [SP_END_BROKEN] = {INFO, "broken_stacks", NULL,
                       "Unwinding led to no valid caller here, so the callers are left out. The "
                       "code switches stacks, or its CFI is wrong.",
                       0},
    [SP_END_MAPPINGS_LOST] = {WARNING, "mappings_lost", "",
                              "What these processes had mapped was in records that are lost, so "
                              "their frames have no names. Record again.",
                              0},
    [SP_END_UNSUPPORTED] = {WARNING, "unsupported_architecture", NULL,
                            "Only 64-bit x86 and Arm code is unwound, so these samples have their "
                            "leaf frame and no callers. Profile a 64-bit build.",
                            0},
    [SP_END_NO_REGISTERS] =
        {INFO, "no_callers", "",
         "These samples have no stack copy, so their callers are missing, or follow frame pointers "
         "unchecked. Record with sp-rec, or with perf record --call-graph dwarf.",
         0},
};

static const struct sp_note_record unnamed_code_note = {INFO, "no_symbols", NULL, NULL, 0};

/* Samples are counted together if all of this is equal. It has no padding. */
struct kind {
    const struct sp_tally *tally;
    const struct sp_note_record *note;
    const char *advice;
    uint64_t module_id;
};

void sp_flaws_free(struct sp_flaws *flaws)
{
    sp_interner_free(&flaws->kinds);
    sp_vector_free(&flaws->counts);
}

static struct sp_error *count(struct sp_flaws *flaws, struct kind kind, uint64_t weight)
{
    uint32_t number;
    SP_TRY(sp_intern(&flaws->kinds, &kind, sizeof kind, &number));
    if (number == flaws->counts.count)
        SP_TRY(sp_vector_resize(&flaws->counts, number + 1));
    flaws->counts.items[number].samples++;
    flaws->counts.items[number].all_samples++;
    flaws->counts.items[number].weight += weight;
    return NULL;
}

static const char *advice_on_ending(const struct sp_copy_policy *policy,
                                    const struct sp_stack_finding *stack)
{
    if (stack->advice_on_ending)
        return stack->advice_on_ending;
    if (stack->ending == SP_END_UNTOUCHED_PAGE && policy->has_numa_balancing)
        return UNTOUCHED "Automatic NUMA balancing was on, which keeps unmapping pages: set "
                         "kernel.numa_balancing to 0, or bind the program with numactl --membind.";
    if (stack->ending == SP_END_UNTOUCHED_PAGE && policy->is_perf_data)
        return UNTOUCHED "Record with sp-rec, which makes the kernel pass such pages.";
    if (stack->ending != SP_END_STACK_SIZE || policy->stack_size >= LARGEST_STACK_COPY)
        return ending_notes[stack->ending].advice;
    if (policy->is_perf_data)
        return DEEPER "Record with --call-graph dwarf,65528, or with sp-rec.";
    return DEEPER "Record with --stack-size 65528.";
}

struct sp_error *sp_flaws_count(struct sp_flaws *flaws, const struct sp_locator *locator,
                                const struct sp_copy_policy *policy,
                                const struct sp_measurement *measurement,
                                const struct sp_stack_finding *stack)
{
    const struct sp_tally *tally = measurement->tally;
    if (stack->advice_on_names) {
        struct kind kind = {tally, &unnamed_code_note, stack->advice_on_names,
                            locator->jit_module_id};
        SP_TRY(count(flaws, kind, measurement->weight));
    }
    if (!ending_notes[stack->ending].kind)
        return NULL;
    size_t depth;
    const uint32_t *locations =
        sp_catalog_stack_locations(locator->catalog, stack->stack_id, &depth);
    struct kind kind = {tally, &ending_notes[stack->ending], advice_on_ending(policy, stack),
                        sp_catalog_location_of(locator->catalog, locations[depth - 1])->module_id};
    return count(flaws, kind, measurement->weight);
}

struct flaw {
    struct kind kind;
    struct sp_flaw_count count;
    size_t number;
};

static int compare_flaws(const void *first, const void *second)
{
    const struct flaw *a = first, *b = second;
    if (a->count.all_samples != b->count.all_samples)
        return SP_COMPARE(a->count.all_samples, b->count.all_samples);
    return SP_COMPARE(a->number, b->number);
}

/* Those of one kind and subject become one row with the last advice, so the commonest comes last.
 */
struct sp_error *sp_flaws_report(struct sp_flaws *flaws, const struct sp_locator *locator)
{
    SP_AUTO_VECTOR SP_VECTOR(struct flaw) sorted = {0};
    for (size_t number = 0; number < flaws->counts.count; number++) {
        struct sp_flaw_count *count = &flaws->counts.items[number];
        struct flaw flaw = {.count = *count, .number = number};
        memcpy(&flaw.kind, flaws->kinds.keys.items[number].data, sizeof flaw.kind);
        if (flaw.kind.tally->stacks.count)
            SP_TRY(sp_vector_push(&sorted, flaw));
        count->samples = 0;
        count->weight = 0;
    }
    sp_vector_sort(&sorted, compare_flaws);
    SP_FOR_EACH (flaw, &sorted) {
        const struct sp_module_origin *origin =
            sp_locator_origin(locator, (uint32_t)flaw->kind.module_id);
        struct sp_note_record note = *flaw->kind.note;
        note.advice = flaw->kind.advice;
        note.samples = flaw->count.samples;
        if (!note.subject && origin)
            note.subject = origin->name;
        SP_TRY(sp_diagnose_event(locator->catalog->store, flaw->kind.tally, &note,
                                 flaw->count.weight));
    }
    return NULL;
}
