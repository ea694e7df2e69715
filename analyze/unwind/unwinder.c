#include "analyze/unwind/unwinder.h"

#include "analyze/unwind/endings.h"
#include "analyze/unwind/go.h"
#include "analyze/unwind/guess.h"
#include "analyze/unwind/short_walk.h"

enum {
    WORD = 8,
    /* A read further than this past the copy is a wild one, and not a large frame. */
    LARGEST_FRAME = 1 << 30,
    /* Only a signal frame or a frame without a stack pointer can fail to move up the stack. */
    MOST_STALLS = 256,
};

struct unwinder {
    const struct sp_address_space *space;
    const struct sp_architecture *architecture;
    const struct sp_sample_record *sample;
    struct sp_frame_visitor *visitor;
    struct sp_walk *walk;
    const struct sp_site *site; /* of the frame that has been reached */
    uint64_t frame_sp;          /* of the frame to be added next; 0 if it is not known */
    bool ended;
    bool exact; /* the PC is where the frame was stopped, not a return address */
    bool crossed_signal;
    unsigned stalls;
    struct sp_machine machine;
};

static struct sp_error *end(struct unwinder *unwinder, enum sp_ending ending)
{
    unwinder->walk->ending = ending;
    unwinder->ended = true;
    return NULL;
}

static enum sp_ending ending_when_unmapped(const struct unwinder *unwinder)
{
    return unwinder->space->process->mappings_lost ? SP_END_MAPPINGS_LOST : SP_END_BROKEN;
}

static struct sp_error *add(struct unwinder *unwinder, const struct sp_site *site)
{
    struct sp_walk *walk = unwinder->walk;
    if (SP_UNLIKELY(walk->depth == SP_MAX_DEPTH))
        return end(unwinder, SP_END_DEPTH_LIMIT);
    walk->stack_pointers[walk->depth] = unwinder->frame_sp;
    walk->sites[walk->depth++] = site ? site->number : 0;
    unwinder->site = site;
    return NULL;
}

/* Only a frame with CFI that has called another is taken for a fiber's first. A copy that ends at
 * the top of a thread's stack is no fiber's. */
static struct sp_error *end_at_stray_word(struct unwinder *unwinder, enum sp_ending otherwise)
{
    struct sp_walk *walk = unwinder->walk;
    bool is_top = false;
    if (unwinder->frame_sp && walk->depth > 1 && unwinder->site->rule->kind == SP_RULE_SIMPLE &&
        !(unwinder->sample->flags & SP_SAMPLE_COPY_AT_TOP))
        SP_TRY(sp_is_top_of_fiber(unwinder->space, unwinder->architecture, &unwinder->machine,
                                  &is_top));
    walk->guessed |= is_top;
    return end(unwinder, is_top ? SP_END_COMPLETE : otherwise);
}

/* No call pushed this return address. The kernel plants one for a signal handler, and a coroutine
 * library for its first frame. Anything else is a stray word, and names no caller. */
static struct sp_error *enter_planted(struct unwinder *unwinder, uint64_t address,
                                      enum sp_return_kind kind)
{
    const struct sp_site *site;
    SP_TRY(sp_site_at(unwinder->space, address, &site));
    if (site && kind == SP_RETURN_FROM_SIGNAL) {
        unwinder->exact = true;
        return add(unwinder, site);
    }
    if (!site || (kind != SP_RETURN_FROM_COROUTINE && site->rule->kind != SP_RULE_OUTERMOST))
        return end_at_stray_word(unwinder, SP_END_BROKEN);
    end(unwinder, SP_END_COMPLETE);
    return add(unwinder, site);
}

/* Adds the frame that a return address leads to. */
static struct sp_error *enter_caller(struct unwinder *unwinder, uint64_t return_address)
{
    const struct sp_site *site;
    unwinder->exact = false;
    SP_TRY(sp_site_at(unwinder->space, sp_inside_call(return_address), &site));
    if (SP_UNLIKELY(!site)) {
        /* Zero ends some coroutines' stacks, but is also the commonest stray word. */
        if (!return_address)
            return end_at_stray_word(unwinder, SP_END_UNKNOWN);
        if (return_address >> SP_MOST_ADDRESS_BITS)
            return end_at_stray_word(unwinder, SP_END_BROKEN);
        return end(unwinder, ending_when_unmapped(unwinder));
    }
    if (site->return_kind != SP_RETURN_AFTER_CALL)
        return enter_planted(unwinder, return_address, site->return_kind);
    return add(unwinder, site);
}

static struct sp_error *enter_interrupted(struct unwinder *unwinder, uint64_t pc)
{
    const struct sp_site *site;
    unwinder->exact = true;
    SP_TRY(sp_site_at(unwinder->space, pc, &site));
    if (site || !unwinder->walk->depth)
        SP_TRY(add(unwinder, site));
    return site ? NULL : end(unwinder, ending_when_unmapped(unwinder));
}

/* Go's CFI does not say where the frame pointer is saved, so after a step through Go code the
 * register is still that of some callee. */
static bool has_stale_frame_pointer(const struct unwinder *unwinder)
{
    return unwinder->site->is_go && unwinder->site->rule->kind != SP_RULE_GO_CALLS_C &&
           unwinder->frame_sp && !unwinder->exact;
}

/* The index in the kernel's chain of the current frame's return address, or 0. The kernel's walk is
 * done again inside the copy until it reaches this frame's record, since under recursion the
 * addresses alone would match at many places. */
static size_t place_in_chain(struct unwinder *unwinder)
{
    const struct sp_sample_record *sample = unwinder->sample;
    const struct sp_architecture *architecture = unwinder->architecture;
    const struct sp_stack_copy *stack = &unwinder->machine.stack;
    uint64_t own_record = 0, record = sample->registers[architecture->fp], return_address;
    bool is_stale = has_stale_frame_pointer(unwinder);
    if (!(sample->register_mask >> architecture->fp & 1) ||
        (is_stale && unwinder->crossed_signal) ||
        (!is_stale && !sp_machine_register(&unwinder->machine, architecture->fp, &own_record)))
        return 0;
    for (size_t index = 1; index < sample->user_chain_length; index++) {
        bool is_callees = record + WORD - stack->start < unwinder->frame_sp - stack->start;
        if (is_stale ? !is_callees : record == own_record)
            return index;
        if (!sp_stack_word(stack, record + WORD, &return_address) ||
            (return_address ^ sample->user_chain[index]) & sp_code_address_mask(unwinder->space) ||
            !sp_stack_word(stack, record, &record))
            break;
    }
    return 0;
}

static bool has_frame_record(const struct unwinder *unwinder, const struct sp_site *site)
{
    if (site->is_go && !unwinder->exact)
        return site->rule->kind != SP_RULE_SWITCHES_STACK && site->rule->kind != SP_RULE_OUTERMOST;
    if (site->rule->kind != SP_RULE_NONE)
        return sp_rule_has_frame_record(site->rule, unwinder->architecture);
    return site->is_jit && !unwinder->exact && !unwinder->space->process->may_omit_frame_pointers;
}

/* Whether the chain's next return address continues the walk, which may gain the frame between. */
static struct sp_error *fits_chain(struct unwinder *unwinder, uint64_t return_address, bool *fits)
{
    if (!sp_go_leaves_goroutine(unwinder->site)) {
        *fits = has_frame_record(unwinder, unwinder->site);
        return NULL;
    }
    const struct sp_site *skipped;
    SP_TRY(sp_go_skipped_caller(unwinder->space, unwinder->walk, return_address, &skipped, fits));
    return skipped ? add(unwinder, skipped) : NULL;
}

/* The chain holds as far as each frame keeps a frame record. */
static struct sp_error *continue_in_chain(struct unwinder *unwinder, enum sp_ending otherwise)
{
    const struct sp_sample_record *sample = unwinder->sample;
    size_t index = place_in_chain(unwinder), depth = unwinder->walk->depth;
    unwinder->frame_sp = 0;
    for (; index && index < sample->user_chain_length && !unwinder->ended; index++) {
        uint64_t return_address = sample->user_chain[index] & sp_code_address_mask(unwinder->space);
        bool fits;
        SP_TRY(fits_chain(unwinder, return_address, &fits));
        if (!fits)
            break;
        SP_TRY(enter_caller(unwinder, return_address));
    }
    unwinder->walk->guessed |= unwinder->walk->depth > depth;
    const struct sp_site *last = unwinder->site;
    bool outermost = last->rule->kind == SP_RULE_OUTERMOST || last->near_entry;
    return end(unwinder, outermost ? SP_END_COMPLETE : otherwise);
}

/* The frame that the rule names is unknown, or nowhere near the copy. */
static struct sp_error *end_without_frame(struct unwinder *unwinder)
{
    if (!unwinder->exact && !unwinder->walk->guessed &&
        sp_frame_is_on_other_stack(unwinder->site->rule, unwinder->architecture,
                                   &unwinder->machine))
        return continue_in_chain(unwinder, SP_END_SPLIT_STACK);
    return end(unwinder, SP_END_BROKEN);
}

static struct sp_error *end_outside_copy(struct unwinder *unwinder)
{
    const struct sp_machine *machine = &unwinder->machine;
    uint32_t flags = unwinder->sample->flags;
    uint64_t sp = machine->registers.values[unwinder->architecture->sp];
    if (unwinder->crossed_signal && sp - machine->stack.start > machine->stack.bytes.size)
        return continue_in_chain(unwinder, SP_END_OTHER_STACK);
    if (machine->failed_address - machine->stack.start > LARGEST_FRAME ||
        flags & SP_SAMPLE_COPY_AT_TOP)
        return end_without_frame(unwinder);
    return continue_in_chain(unwinder, flags & SP_SAMPLE_COPY_FULL ? SP_END_STACK_SIZE
                                                                   : SP_END_UNTOUCHED_PAGE);
}

static struct sp_error *continue_in_goroutine(struct unwinder *unwinder)
{
    size_t depth = unwinder->walk->depth;
    bool calls_c = unwinder->site->rule->kind == SP_RULE_GO_CALLS_C;
    SP_TRY(continue_in_chain(unwinder, SP_END_UNKNOWN));
    return calls_c && unwinder->walk->depth == depth ? end(unwinder, SP_END_GO_STACK) : NULL;
}

static struct sp_error *step_without_cfi(struct unwinder *unwinder, const struct sp_site *site)
{
    if (site->near_entry)
        return end(unwinder, SP_END_COMPLETE);
    if (!site->is_jit && sp_site_architecture(site) != unwinder->architecture)
        return end(unwinder, sp_binary_is_readable(site->binary) ? SP_END_UNSUPPORTED
                                                                 : SP_END_MISSING_BINARY);
    enum sp_guess_outcome outcome;
    SP_TRY(sp_guess_step(unwinder->space, site, unwinder->exact, &unwinder->machine, &outcome));
    unwinder->walk->guessed |= outcome == SP_GUESS_STEPPED || outcome == SP_GUESS_OUTERMOST;
    if (outcome == SP_GUESS_STEPPED)
        return NULL;
    if (outcome == SP_GUESS_OUTERMOST)
        return end(unwinder, SP_END_COMPLETE);
    if (outcome == SP_GUESS_PAST_COPY && !(unwinder->sample->flags & SP_SAMPLE_COPY_AT_TOP))
        return end_outside_copy(unwinder);
    return end(unwinder, SP_END_NO_UNWIND_INFO);
}

/* A caller's frame lies above its callee's. A leaf may have no frame at all. */
static bool made_progress(struct unwinder *unwinder, bool had_sp, uint64_t old_sp,
                          bool signal_frame)
{
    const struct sp_registers *registers = &unwinder->machine.registers;
    unsigned sp = unwinder->architecture->sp;
    bool comparable = had_sp && registers->known >> sp & 1;
    if (SP_LIKELY(comparable && registers->values[sp] > old_sp))
        return true;
    return (!comparable || signal_frame || (unwinder->exact && registers->values[sp] == old_sp)) &&
           ++unwinder->stalls < MOST_STALLS;
}

static struct sp_error *step(struct unwinder *unwinder)
{
    const struct sp_architecture *architecture = unwinder->architecture;
    struct sp_machine *machine = &unwinder->machine;
    const struct sp_site *site = unwinder->site;
    bool had_sp = machine->registers.known >> architecture->sp & 1, stepped = true;
    uint64_t old_sp = machine->registers.values[architecture->sp];
    bool signal_frame = site->rule->signal_frame;

    if (SP_UNLIKELY(site->in_signal_return && unwinder->exact)) {
        stepped = sp_run_signal_return(architecture, machine);
        signal_frame = true;
    } else if (SP_LIKELY(site->rule->kind >= SP_RULE_SIMPLE)) {
        stepped = sp_rule_run(site->rule, architecture, machine);
        if (SP_UNLIKELY(!stepped && unwinder->exact)) {
            SP_TRY(sp_guess_red_zone(unwinder->space, site, machine, &stepped));
            unwinder->walk->guessed |= stepped;
        }
    } else if (site->rule->kind == SP_RULE_OUTERMOST) {
        return end(unwinder, SP_END_COMPLETE);
    } else if (site->rule->kind == SP_RULE_SWITCHES_STACK) {
        return end(unwinder, SP_END_UNKNOWN);
    } else if (sp_go_leaves_goroutine(site)) {
        return continue_in_goroutine(unwinder);
    } else {
        SP_TRY(step_without_cfi(unwinder, site));
        if (unwinder->ended)
            return NULL;
    }
    if (SP_UNLIKELY(!stepped))
        return machine->read_failed ? end_outside_copy(unwinder) : end_without_frame(unwinder);
    if (!made_progress(unwinder, had_sp, old_sp, signal_frame))
        return end(unwinder, SP_END_BROKEN);
    machine->registers.values[architecture->pc] &= sp_code_address_mask(unwinder->space);
    uint64_t pc = machine->registers.values[architecture->pc];
    bool has_sp = machine->registers.known & SP_REGISTER_BIT(architecture->sp);
    unwinder->frame_sp = has_sp ? machine->registers.values[architecture->sp] : 0;
    unwinder->crossed_signal |= signal_frame;
    return SP_UNLIKELY(signal_frame) ? enter_interrupted(unwinder, pc) : enter_caller(unwinder, pc);
}

/* Without a stack copy there is only the kernel's walk, which holds while it stays in code. */
static struct sp_error *follow_chain(struct unwinder *unwinder)
{
    const struct sp_sample_record *sample = unwinder->sample;
    uint64_t mask = sp_code_address_mask(unwinder->space);
    if (sample->user_chain_length || !(sample->flags & SP_SAMPLE_IN_KERNEL))
        SP_TRY(enter_interrupted(unwinder,
                                 sample->user_chain_length ? sample->user_chain[0] : sample->ip));
    if (unwinder->ended)
        return NULL;
    for (size_t i = 1; i < sample->user_chain_length && !unwinder->ended; i++)
        SP_TRY(enter_caller(unwinder, sample->user_chain[i] & mask));
    unwinder->walk->guessed = unwinder->walk->depth > 1;
    return end(unwinder, SP_END_NO_REGISTERS);
}

/* The visitor sees a frame once the step from it has shown where its caller's stack pointer is. */
static struct sp_error *step_and_visit(struct unwinder *unwinder)
{
    const struct sp_registers *caller = &unwinder->machine.registers;
    struct sp_visited_frame frame = {.depth = unwinder->walk->depth - 1,
                                     .site = unwinder->site,
                                     .machine = unwinder->machine,
                                     .is_interrupted = unwinder->exact};
    SP_TRY(step(unwinder));
    unsigned sp = unwinder->architecture->sp, pc = unwinder->architecture->pc;
    bool has_stepped = caller->values[pc] != frame.machine.registers.values[pc] ||
                       caller->values[sp] != frame.machine.registers.values[sp];
    if (has_stepped && caller->known & SP_REGISTER_BIT(sp))
        frame.cfa = caller->values[sp];
    return unwinder->visitor->visit(unwinder->visitor, &frame);
}

static struct sp_error *walk_from_leaf(struct unwinder *unwinder)
{
    const struct sp_architecture *architecture = unwinder->architecture;
    const struct sp_sample_record *sample = unwinder->sample;
    bool has_pc = architecture && sample->register_mask >> architecture->pc & 1;
    if (!architecture || sample->flags & SP_SAMPLE_32_BIT) {
        if (has_pc || !(sample->flags & SP_SAMPLE_IN_KERNEL))
            SP_TRY(enter_interrupted(unwinder,
                                     has_pc ? sample->registers[architecture->pc] : sample->ip));
        return end(unwinder, SP_END_UNSUPPORTED);
    }
    if (!has_pc || !(sample->register_mask >> architecture->sp & 1))
        return follow_chain(unwinder);

    if (!unwinder->visitor) {
        bool is_whole;
        SP_TRY(sp_short_walk(unwinder->space, architecture, sample, unwinder->walk, &is_whole));
        if (is_whole)
            return end(unwinder, SP_END_COMPLETE);
        unwinder->walk->depth = 0;
    }
    struct sp_machine *machine = &unwinder->machine;
    *machine = (struct sp_machine){.registers.known = sample->register_mask};
    memcpy(machine->registers.values, sample->registers, sizeof sample->registers);
    machine->stack = (struct sp_stack_copy){sample->registers[architecture->sp], sample->stack};
    if (sample->flags & SP_SAMPLE_HAS_RED_ZONE)
        machine->red_zone = sample->red_zone;
    unwinder->frame_sp = machine->stack.start;
    SP_TRY(enter_interrupted(unwinder, sample->registers[architecture->pc]));
    while (!unwinder->ended)
        SP_TRY(unwinder->visitor ? step_and_visit(unwinder) : step(unwinder));
    return NULL;
}

/* The kernel replaces the memory some time before it reports the exec. The registers are then still
 * the old program's, whose stack is gone. */
static bool has_lost_memory_to_exec(const struct unwinder *unwinder)
{
    const struct sp_walk *walk = unwinder->walk;
    bool is_cut = walk->ending == SP_END_BROKEN || walk->ending == SP_END_UNKNOWN ||
                  walk->ending == SP_END_UNTOUCHED_PAGE;
    return is_cut && unwinder->sample->flags & SP_SAMPLE_IN_KERNEL && walk->depth &&
           walk->sites[0] &&
           sp_site_follows_exec(sp_site_numbered(unwinder->space->cache->table, walk->sites[0]));
}

struct sp_error *sp_unwind(const struct sp_address_space *space,
                           const struct sp_sample_record *sample, struct sp_frame_visitor *visitor,
                           struct sp_walk *walk)
{
    /* The machine is large, and most walks never need it. */
    struct unwinder unwinder;
    memset(&unwinder, 0, offsetof(struct unwinder, machine));
    unwinder.space = space;
    unwinder.architecture = sp_architecture_of(space->process->arch);
    unwinder.sample = sample;
    unwinder.visitor = visitor;
    unwinder.walk = walk;
    walk->depth = 0;
    walk->guessed = false;
    SP_TRY(walk_from_leaf(&unwinder));
    if (SP_UNLIKELY(has_lost_memory_to_exec(&unwinder))) {
        walk->depth = 0;
        walk->guessed = false;
        walk->ending = SP_END_NO_REGISTERS;
    }
    return NULL;
}
