#include "analyze/unwind/guess.h"

enum {
    WORD = 8,
    RECORD_SIZE = 2 * WORD,
    CODE_WINDOW = 16,
    LARGEST_FRAME = 1 << 20,
    LARGEST_REALIGNED_FRAME = 4096,
    /* One entry point chooses among the variants of a routine, and lies this near to them. */
    NEARBY_CODE = 1 << 16,
    /* Generated code this short can only align the stack and call on, as CPython's stubs do. */
    LARGEST_TRAMPOLINE = 16,
};

/* What the code before a candidate return address says of it. */
enum verdict {
    NO_RETURN_ADDRESS,
    CALLS_ANOTHER, /* a direct call of some other function, which may have jumped here */
    UNREADABLE,
    IN_NAMED_GENERATED_CODE,
    MAY_CALL_THIS, /* through a pointer or the PLT */
    CALLS_THIS,
};

struct guess {
    const struct sp_address_space *space;
    const struct sp_architecture *architecture;
    const struct sp_site *site;
    struct sp_machine *machine;
    uint64_t routine_start; /* in a file; 0 if it is not known */
    uint64_t sp;
    bool exact, sp_known, stepped;
};

static struct sp_error *judge_target(const struct guess *guess, uint64_t target,
                                     enum verdict *verdict)
{
    const struct sp_site *callee;
    SP_TRY(sp_site_at(guess->space, target, &callee));
    const struct sp_site *site = guess->site;
    if (!callee)
        *verdict = NO_RETURN_ADDRESS;
    else if (sp_site_architecture(callee) &&
             sp_module_in_plt(callee->binary->module, callee->address))
        *verdict = MAY_CALL_THIS;
    else if (site->is_jit) /* a runtime's own stubs, which have no CFI, jump to generated code */
        *verdict = callee->rule->kind == SP_RULE_NONE ? MAY_CALL_THIS : CALLS_ANOTHER;
    else if (callee->binary == site->binary && callee->address == guess->routine_start)
        *verdict = CALLS_THIS;
    else
        *verdict = CALLS_ANOTHER;
    return NULL;
}

static struct sp_error *judge(const struct guess *guess, uint64_t candidate, enum verdict *verdict)
{
    const struct sp_site *caller;
    candidate &= sp_code_address_mask(guess->space);
    SP_TRY(sp_site_at(guess->space, candidate - 1, &caller));
    if (!caller) {
        *verdict = NO_RETURN_ADDRESS;
        return NULL;
    }
    if (sp_site_architecture(caller) != guess->architecture) {
        *verdict = caller->generated ? IN_NAMED_GENERATED_CODE : UNREADABLE;
        return NULL;
    }
    /* The first return address of a goroutine or a coroutine was planted, and follows no call. */
    if (caller->return_kind == SP_RETURN_FROM_COROUTINE ||
        (caller->is_go && caller->rule->kind == SP_RULE_OUTERMOST)) {
        *verdict = MAY_CALL_THIS;
        return NULL;
    }
    uint8_t buffer[2 * CODE_WINDOW];
    int64_t distance = 0;
    struct sp_code code =
        sp_site_code(caller, caller->address + 1, CODE_WINDOW, CODE_WINDOW, buffer);
    enum sp_call_kind kind = guess->architecture->call_before(code, &distance);
    if (kind == SP_DIRECT_CALL) {
        SP_TRY(judge_target(guess, candidate + (uint64_t)distance, verdict));
        if (*verdict != NO_RETURN_ADDRESS || guess->architecture->has_link_register)
            return NULL;
        /* What looked like its opcode may belong to the instruction before a short indirect call.
         */
        code.before = SP_MIN(code.before, sizeof(int32_t));
        kind = guess->architecture->call_before(code, &distance);
    }
    *verdict = kind == SP_INDIRECT_CALL || guess->architecture->in_signal_return(code)
                   ? MAY_CALL_THIS
                   : NO_RETURN_ADDRESS;
    return NULL;
}

static void take_step(struct guess *guess, uint64_t kept_registers, uint64_t pc, bool sp_known,
                      uint64_t sp)
{
    struct sp_registers *registers = &guess->machine->registers;
    const struct sp_architecture *architecture = guess->architecture;
    sp_registers_keep(registers, kept_registers);
    if (kept_registers != architecture->callee_saved)
        registers->lapsed = 0;
    sp_register_set(registers, architecture->pc, pc);
    if (sp_known)
        sp_register_set(registers, architecture->sp, sp);
    guess->stepped = true;
}

/* Takes the word `pushed` bytes up the stack as the return address, if it is judged `least`. */
static struct sp_error *try_top_of_stack(struct guess *guess, uint64_t pushed, enum verdict least)
{
    uint64_t candidate, slot = guess->sp + pushed;
    enum verdict verdict;
    if (guess->stepped || !guess->sp_known ||
        !sp_stack_word(&guess->machine->stack, slot, &candidate))
        return NULL;
    SP_TRY(judge(guess, candidate, &verdict));
    if (verdict >= least)
        take_step(guess, guess->architecture->callee_saved, candidate, true, slot + WORD);
    return NULL;
}

static bool evaluate(struct sp_machine *machine, struct sp_term term, uint64_t *value)
{
    if (!sp_term_is_known(term) || !sp_machine_base_register(machine, term.base, value))
        return false;
    *value += (uint64_t)term.offsets[0];
    for (unsigned load = 1; load <= term.loads; load++) {
        if (!sp_machine_read(machine, *value, WORD, value))
            return false;
        *value += (uint64_t)term.offsets[load];
    }
    return true;
}

static void restore_callee_saved(struct guess *guess, const struct sp_found_frame *found)
{
    struct sp_machine callee = *guess->machine;
    struct sp_registers *caller = &guess->machine->registers;
    for (uint64_t mask = guess->architecture->callee_saved; mask; mask &= mask - 1) {
        unsigned number = (unsigned)__builtin_ctzll(mask);
        uint64_t value;
        if (sp_terms_equal(found->registers[number], sp_term_of(number)))
            continue;
        if (evaluate(&callee, found->registers[number], &value))
            sp_register_set(caller, number, value);
        else
            caller->known &= ~SP_REGISTER_BIT(number);
    }
}

/* Of the places where padding may have left the return address, the one that fits best, if there is
 * only one such. A call leaves it 8 past a multiple of 16. */
static struct sp_error *pass_padding(const struct guess *guess, uint32_t padding, uint64_t *sp,
                                     uint64_t *pc)
{
    enum verdict best = NO_RETURN_ADDRESS;
    uint64_t lowest = *sp - WORD, candidate;
    *pc = 0;
    for (uint64_t slot = lowest; slot - lowest <= padding; slot += WORD) {
        enum verdict verdict;
        if (slot % RECORD_SIZE != WORD || !sp_stack_word(&guess->machine->stack, slot, &candidate))
            continue;
        SP_TRY(judge(guess, candidate, &verdict));
        if (verdict > best) {
            *pc = candidate;
            *sp = slot + WORD;
            best = verdict;
        } else if (verdict == best) {
            *pc = 0;
        }
    }
    return NULL;
}

/* Takes the frame that the instructions describe, if it leads up the stack to a return address. */
static struct sp_error *try_found_frame(struct guess *guess, const struct sp_found_frame *found)
{
    const struct sp_architecture *architecture = guess->architecture;
    uint64_t sp, pc;
    enum verdict verdict;
    if (!evaluate(guess->machine, found->registers[architecture->sp], &sp) ||
        !evaluate(guess->machine, found->registers[architecture->pc], &pc) ||
        (guess->sp_known && sp < guess->sp))
        return NULL;
    if (found->padding)
        SP_TRY(pass_padding(guess, found->padding, &sp, &pc));
    SP_TRY(judge(guess, pc, &verdict));
    if (verdict == NO_RETURN_ADDRESS)
        return NULL;
    restore_callee_saved(guess, found);
    take_step(guess, architecture->callee_saved, pc, true, sp);
    return NULL;
}

/* A stub has no frame. The lazy ones of x86-64 push a word or two. */
static struct sp_error *step_from_plt(struct guess *guess)
{
    const struct sp_architecture *architecture = guess->architecture;
    uint8_t buffer[2 * CODE_WINDOW];
    uint64_t link;
    enum verdict verdict;
    if (!guess->exact)
        return NULL;
    if (!architecture->has_link_register) {
        int pushed = architecture->pushed_in_plt(
            sp_site_code(guess->site, guess->site->address, CODE_WINDOW, CODE_WINDOW, buffer));
        return pushed < 0 ? NULL : try_top_of_stack(guess, (uint64_t)pushed, CALLS_ANOTHER);
    }
    if (!sp_machine_register(guess->machine, architecture->return_column, &link))
        return NULL;
    SP_TRY(judge(guess, link, &verdict));
    if (verdict != NO_RETURN_ADDRESS)
        take_step(guess, architecture->callee_saved, link, true, guess->sp);
    return NULL;
}

/* The frame may not be built yet, or never, and the frame pointer would then skip the caller. */
static struct sp_error *try_frameless(struct guess *guess)
{
    uint64_t fp, top;
    if (!sp_machine_register(guess->machine, guess->architecture->fp, &fp) ||
        !sp_stack_word(&guess->machine->stack, guess->sp, &top))
        fp = ~(top = 0);
    /* .NET keeps to the C ABI, so the stack shows as much where its own code is the caller. */
    bool is_dotnet = guess->site->is_jit && guess->space->process->runtime == SP_RUNTIME_DOTNET;
    enum verdict least = is_dotnet ? UNREADABLE : MAY_CALL_THIS;
    if (top == fp) /* pushed, and not yet set */
        SP_TRY(try_top_of_stack(guess, WORD, least));
    if (fp == guess->sp)
        return NULL;
    if (!guess->site->is_jit)
        return try_top_of_stack(guess, 0, CALLS_THIS);
    /* A call from compiled code leaves the stack pointer 8 past a multiple of 16. */
    return guess->sp % RECORD_SIZE == WORD ? try_top_of_stack(guess, 0, least) : NULL;
}

/* Until a function calls, the link register holds its return address; afterwards, its own. */
static struct sp_error *try_link_register(struct guess *guess)
{
    const struct sp_architecture *architecture = guess->architecture;
    uint64_t link, fp, recorded;
    enum verdict verdict;
    const struct sp_site *caller;
    if (!sp_machine_register(guess->machine, architecture->return_column, &link))
        return NULL;
    link &= sp_code_address_mask(guess->space);
    if (sp_machine_register(guess->machine, architecture->fp, &fp) &&
        sp_stack_word(&guess->machine->stack, fp + WORD, &recorded) &&
        (recorded & sp_code_address_mask(guess->space)) == link)
        return NULL;
    SP_TRY(judge(guess, link, &verdict));
    SP_TRY(sp_site_at(guess->space, link - 1, &caller));
    bool from_elsewhere =
        caller && (caller->binary != guess->site->binary || caller->rule->kind != SP_RULE_NONE);
    if (verdict == CALLS_THIS || (verdict != NO_RETURN_ADDRESS && from_elsewhere))
        take_step(guess, SP_REGISTER_BIT(architecture->fp), link, false, 0);
    return NULL;
}

/* A return address below the frame record would mean that the record is some caller's. */
static struct sp_error *hides_no_frame(const struct guess *guess, uint64_t fp, bool *clear)
{
    *clear = guess->sp_known;
    uint64_t word;
    for (uint64_t slot = guess->sp; *clear && slot < fp; slot += WORD) {
        enum verdict verdict = UNREADABLE;
        if (sp_stack_word(&guess->machine->stack, slot, &word))
            SP_TRY(judge(guess, word, &verdict));
        *clear = verdict == NO_RETURN_ADDRESS;
    }
    return NULL;
}

/* Compiled Java code saves the frame pointer beside its return address, but need not set its own.
 * Such a pair below the frame record is a frame that following the record would skip. */
static struct sp_error *skips_java_frame(const struct guess *guess, uint64_t fp, bool *skips)
{
    const struct sp_machine *machine = guess->machine;
    uint64_t floor = SP_MAX(machine->last_record_end, machine->stack.start);
    *skips = false;
    for (uint64_t slot = guess->sp_known ? guess->sp : floor; !*skips && slot < fp; slot += WORD) {
        uint64_t saved_fp, candidate;
        enum verdict verdict;
        if (!sp_stack_word(&machine->stack, slot, &saved_fp) || saved_fp != fp ||
            !sp_stack_word(&machine->stack, slot + WORD, &candidate))
            continue;
        SP_TRY(judge(guess, candidate, &verdict));
        *skips = verdict != NO_RETURN_ADDRESS;
    }
    return NULL;
}

static struct sp_error *try_frame_record(struct guess *guess)
{
    const struct sp_architecture *architecture = guess->architecture;
    uint64_t fp, candidate, floor = guess->sp_known ? guess->sp : guess->machine->stack.start;
    enum verdict verdict;
    guess->machine->read_failed = false;
    if (!sp_machine_register(guess->machine, architecture->fp, &fp) || fp % WORD ||
        fp - floor > LARGEST_FRAME || !sp_machine_read(guess->machine, fp + WORD, WORD, &candidate))
        return NULL;
    SP_TRY(judge(guess, candidate, &verdict));
    /* Frame records are the rule in generated code, in the stubs that it calls on through, and in
     * aarch64's ABI. */
    bool usual = guess->site->is_jit || architecture->has_link_register ||
                 (verdict == IN_NAMED_GENERATED_CODE && !guess->exact);
    bool trusted = (usual && verdict != CALLS_ANOTHER) || verdict == CALLS_THIS;
    if (verdict == NO_RETURN_ADDRESS)
        return NULL;
    if (!trusted)
        SP_TRY(hides_no_frame(guess, fp, &trusted));
    if (!trusted)
        return NULL;
    if (guess->site->is_jit && guess->space->process->may_omit_frame_pointers) {
        bool skips;
        SP_TRY(skips_java_frame(guess, fp, &skips));
        if (skips)
            return NULL;
    }
    guess->machine->last_record_end = fp + RECORD_SIZE;
    /* A frame that is only its record has saved no other register, so it has changed none. */
    bool bare = guess->sp_known && fp == guess->sp && !architecture->has_link_register;
    take_step(guess, bare ? architecture->callee_saved : 0, candidate,
              !architecture->has_link_register, fp + RECORD_SIZE);
    sp_register_set_saved(&guess->machine->registers, architecture->fp, fp);
    return NULL;
}

/* For generated code, and for a file's code whose instructions gave no answer. */
static struct sp_error *step_by_convention(struct guess *guess)
{
    const struct sp_architecture *architecture = guess->architecture;
    const struct sp_generated_name *generated = guess->site->generated;
    if (guess->exact)
        SP_TRY(architecture->has_link_register ? try_link_register(guess) : try_frameless(guess));
    uint64_t fp;
    if (generated && generated->code_size <= LARGEST_TRAMPOLINE &&
        !architecture->has_link_register &&
        (!sp_machine_register(guess->machine, architecture->fp, &fp) || fp != guess->sp))
        return try_top_of_stack(guess, WORD, CALLS_ANOTHER);
    return guess->stepped ? NULL : try_frame_record(guess);
}

/* A read that failed far from the end of the copy was a wrong one, or one of another stack. */
static bool reaches_past_copy(const struct guess *guess, const struct sp_found_frame *found)
{
    const struct sp_machine *machine = guess->machine;
    uint64_t copy_end = machine->stack.start + machine->stack.bytes.size;
    return found->finding == SP_FRAME_FOUND && machine->read_failed &&
           machine->failed_address + WORD - copy_end <= LARGEST_FRAME;
}

static struct sp_error *step_in_file(struct guess *guess, enum sp_guess_outcome *outcome)
{
    const struct sp_site *site = guess->site;
    if (sp_module_in_plt(site->binary->module, site->address))
        return step_from_plt(guess);
    const struct sp_site_frame *frame;
    SP_TRY(sp_site_read_frame(guess->space->cache->table, site, guess->exact, &frame));
    guess->routine_start = frame->routine.start;
    if (frame->found->finding == SP_FRAME_OUTERMOST) {
        *outcome = SP_GUESS_OUTERMOST;
        return NULL;
    }
    if (frame->found->finding == SP_FRAME_FOUND)
        SP_TRY(try_found_frame(guess, frame->found));
    if (guess->stepped)
        return NULL;
    if (reaches_past_copy(guess, frame->found)) {
        *outcome = SP_GUESS_PAST_COPY;
        return NULL;
    }
    return step_by_convention(guess);
}

struct sp_error *sp_guess_step(const struct sp_address_space *space, const struct sp_site *site,
                               bool exact, struct sp_machine *machine,
                               enum sp_guess_outcome *outcome)
{
    const struct sp_architecture *architecture = sp_architecture_of(space->process->arch);
    struct guess guess = {.space = space,
                          .architecture = architecture,
                          .site = site,
                          .machine = machine,
                          .exact = exact};
    guess.sp_known = sp_machine_register(machine, architecture->sp, &guess.sp);
    machine->read_failed = false;
    *outcome = SP_GUESS_NONE;
    SP_TRY(site->is_jit ? step_by_convention(&guess) : step_in_file(&guess, outcome));
    if (guess.stepped)
        *outcome = SP_GUESS_STEPPED;
    else if (site->is_jit && machine->read_failed)
        *outcome = SP_GUESS_PAST_COPY;
    return NULL;
}

static struct sp_error *follows_nearby_call(const struct sp_address_space *space, uint64_t pc,
                                            uint64_t return_address, bool *follows)
{
    const struct sp_site *caller;
    *follows = false;
    SP_TRY(sp_site_at(space, return_address - 1, &caller));
    if (!caller || sp_site_architecture(caller) != &sp_x86_64)
        return NULL;
    uint8_t buffer[2 * CODE_WINDOW];
    int64_t distance = 0;
    struct sp_code code =
        sp_site_code(caller, caller->address + 1, CODE_WINDOW, CODE_WINDOW, buffer);
    *follows = sp_x86_64.call_before(code, &distance) == SP_DIRECT_CALL &&
               pc - (return_address + (uint64_t)distance) < NEARBY_CODE;
    return NULL;
}

struct sp_error *sp_guess_red_zone(const struct sp_address_space *space, const struct sp_site *site,
                                   struct sp_machine *machine, bool *stepped)
{
    const struct sp_stack_copy *stack = &machine->stack;
    *stepped = false;
    if (space->process->arch != SP_ARCH_X86_64 || !machine->read_failed ||
        !sp_slot_is_popped(stack, machine->failed_address))
        return NULL;
    uint32_t red_zone[SP_RED_ZONE_WORDS] = {0};
    uint32_t *missing = &red_zone[(stack->start - machine->failed_address - 1) / WORD];
    struct sp_registers caller = {0};
    uint64_t chosen = 0, word;
    for (uint64_t slot = stack->start;
         slot - stack->start < LARGEST_REALIGNED_FRAME && sp_stack_word(stack, slot, &word);
         slot += WORD) {
        if (word <= slot || word - stack->start > LARGEST_REALIGNED_FRAME || word == chosen)
            continue;
        struct sp_machine trial = *machine;
        trial.red_zone = red_zone;
        *missing = (uint32_t)(word - stack->start);
        if (!sp_rule_run(site->rule, &sp_x86_64, &trial))
            continue;
        bool fits;
        SP_TRY(follows_nearby_call(space, machine->registers.values[SP_X86_64_PC],
                                   trial.registers.values[SP_X86_64_PC], &fits));
        if (fits && chosen)
            return NULL;
        if (fits) {
            chosen = word;
            caller = trial.registers;
        }
    }
    *stepped = chosen;
    if (chosen)
        machine->registers = caller;
    return NULL;
}
