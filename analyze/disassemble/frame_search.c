#include "analyze/disassemble/frame_search.h"

#include "formats/base/map.h"
#include "formats/base/vector.h"

enum {
    WORD = 8,
    STACK_ALIGNMENT = 16,
    SMALLEST_PROBE = 4 << 10,
    LARGEST_PROBE = 64 << 10,
    /* One search runs no more instructions, and keeps no more paths waiting. */
    MOST_INSTRUCTIONS = 1 << 15,
    MOST_WAITING_PATHS = 1 << 10,
    /* A call in another routine is likely a cold one that ends the program. */
    COST_OF_CALL = 1,
    COST_OF_CALL_ELSEWHERE = 64,
};

struct code_path {
    uint64_t address;
    uint32_t cost;
    bool has_called, has_released; /* the latter: its last change to the stack pointer raised it */
    struct sp_term sp_at_first_call;
    struct sp_symbolic_state state;
};

struct search {
    const struct sp_text *text;
    struct sp_routine routine;
    bool from_entry;
    uint64_t goal; /* of a search from the entry */

    SP_VECTOR(struct code_path) waiting;
    struct sp_map visited; /* by address: a digest of the stack pointer */

    /* `doubtful` is the first result that would hold only on an unusual reading of the code. */
    struct sp_found_frame found, doubtful;
};

static void free_search(struct search *search)
{
    sp_vector_free(&search->waiting);
    sp_map_free(&search->visited);
}
#define AUTO_SEARCH __attribute__((cleanup(free_search)))

struct sp_bytes sp_text_from(const struct sp_text *text, uint64_t address)
{
    uint64_t offset = address - text->address;
    if (offset >= text->bytes.size)
        return (struct sp_bytes){0};
    return (struct sp_bytes){text->bytes.data + offset, text->bytes.size - offset};
}

static bool is_x86_64(const struct search *search)
{
    return search->text->arch == SP_ARCH_X86_64;
}

static bool is_preserved(const struct search *search, unsigned number)
{
    return (is_x86_64(search) ? SP_X86_64_CALLEE_SAVED : SP_AARCH64_CALLEE_SAVED) >> number & 1;
}

static bool in_routine(const struct search *search, uint64_t address)
{
    return address >= search->routine.start && address < search->routine.end;
}

static struct sp_term sp_of(const struct code_path *path)
{
    return path->state.registers[path->state.sp];
}

/* Equal frames get equal bytes, so that they can be shared. */
static void forget_unknowns(struct sp_found_frame *frame)
{
    for (unsigned number = 0; number < SP_MAX_REGISTERS; number++)
        if (!sp_term_is_known(frame->registers[number]))
            frame->registers[number] = sp_term_of(SP_FIRST_UNKNOWN_BASE);
}

static void finish_frame(const struct search *search, struct sp_term sp, struct sp_term pc,
                         struct sp_found_frame *frame)
{
    frame->registers[sp_arch_sp(search->text->arch)] = sp;
    frame->registers[sp_arch_pc(search->text->arch)] = pc;
    forget_unknowns(frame);
    bool is_found = sp.base < SP_BASE_ZERO && pc.base < SP_BASE_ZERO;
    /* A saved return address lies in the frame. */
    int64_t below_cfa;
    struct sp_term slot = sp_term_slot(pc);
    if (pc.loads && sp_term_distance(sp, slot, &below_cfa))
        is_found &= below_cfa > 0;
    else if (pc.loads && is_x86_64(search))
        is_found = false;
    frame->finding = is_found ? SP_FRAME_FOUND : SP_FRAME_NOT_FOUND;
}

/* A path that runs off the end of a routine into the next one takes that one's entry for the place
 * of the call, which is 8 bytes off. On aarch64 it has lost the link register instead. */
static bool calls_were_aligned(const struct code_path *path, struct sp_term cfa)
{
    int64_t distance;
    return !path->has_called || !sp_term_distance(cfa, path->sp_at_first_call, &distance) ||
           (distance % STACK_ALIGNMENT == 0 && distance > 0);
}

/* Only assembly does that, to call a helper of its own. It is also what cold code looks like when
 * it is taken for a routine. */
static bool called_without_frame(const struct code_path *path, struct sp_term cfa)
{
    int64_t distance;
    return path->has_called && sp_term_distance(cfa, path->sp_at_first_call, &distance) &&
           distance <= WORD;
}

static void keep_result(struct search *search, const struct sp_found_frame *frame, bool is_sure)
{
    if (is_sure)
        search->found = *frame;
    else if (!search->doubtful.finding)
        search->doubtful = *frame;
}

/* The way out: the state is the caller's. */

static void leave_routine(struct search *search, struct code_path *path,
                          struct sp_term return_address, bool is_sure)
{
    struct sp_symbolic_state *state = &path->state;
    struct sp_term sp = sp_symbolic_add(state, sp_of(path), is_x86_64(search) ? WORD : 0);
    /* V8 pops the return address, drops a varying number of arguments, and pushes it again. */
    if (is_x86_64(search) && !sp_term_is_known(sp) && return_address.loads == 1) {
        sp = sp_symbolic_add(state, sp_term_slot(return_address), WORD);
    }
    if (is_x86_64(search) && called_without_frame(path, sp) && path->cost >= COST_OF_CALL_ELSEWHERE)
        return;
    struct sp_found_frame frame = {0};
    for (unsigned number = 0; number < SP_MAX_REGISTERS; number++)
        if (is_preserved(search, number))
            frame.registers[number] = state->registers[number];
    finish_frame(search, sp, return_address, &frame);
    keep_result(search, &frame, is_sure && (!is_x86_64(search) || calls_were_aligned(path, sp)));
}

/* The way in: the state is in terms of the caller's registers, and must be turned around. */

static bool has_frame_record(struct sp_symbolic_state *state)
{
    return sp_terms_equal(sp_symbolic_load(state, state->registers[state->fp]),
                          sp_term_of(state->fp));
}

/* `value`, as a register plus an offset. Any but the stack and frame pointers may well differ on
 * another path to the same place, and so come last. */
static struct sp_term from_register(struct sp_symbolic_state *state, struct sp_term value)
{
    int64_t distance;
    unsigned first = has_frame_record(state) ? state->fp : state->sp;
    const unsigned preferred[] = {first, state->sp};
    for (size_t i = 0; i < SP_COUNT_OF(preferred) + SP_MAX_REGISTERS; i++) {
        unsigned number =
            i < SP_COUNT_OF(preferred) ? preferred[i] : (unsigned)(i - SP_COUNT_OF(preferred));
        if (sp_term_distance(value, state->registers[number], &distance))
            return sp_symbolic_add(state, sp_term_of(number), distance);
    }
    return sp_symbolic_unknown(state);
}

/* `value`, by way of the first slot that holds it, give or take an offset. */
static struct sp_term from_slot(struct sp_symbolic_state *state, struct sp_term value)
{
    for (uint32_t i = 0; i < state->store_count; i++) {
        int64_t distance;
        if (!sp_term_distance(value, state->stores[i].value, &distance))
            continue;
        struct sp_term slot = from_register(state, state->stores[i].address);
        if (sp_term_is_known(slot))
            return sp_symbolic_add(state, sp_symbolic_contents(state, slot), distance);
    }
    return sp_symbolic_unknown(state);
}

/* A register that was saved may have been changed on another path, so its slot comes first. */
static struct sp_term value_on_entry(struct sp_symbolic_state *state, unsigned number)
{
    struct sp_term saved = from_slot(state, sp_term_of(number));
    if (sp_term_is_known(saved))
        return saved;
    if (sp_terms_equal(state->registers[number], sp_term_of(number)))
        return sp_term_of(number);
    return from_register(state, sp_term_of(number));
}

static void undo_path(struct search *search, struct code_path *path, bool is_sure)
{
    struct sp_symbolic_state *state = &path->state;
    struct sp_found_frame frame = {0};
    for (unsigned number = 0; number < SP_MAX_REGISTERS; number++)
        if (is_preserved(search, number))
            frame.registers[number] = value_on_entry(state, number);
    if (sp_terms_equal(state->registers[state->fp], sp_term_of(SP_BASE_ZERO)) &&
        !sp_term_is_known(frame.registers[state->fp])) {
        keep_result(search, &(struct sp_found_frame){.finding = SP_FRAME_OUTERMOST}, is_sure);
        return;
    }
    struct sp_term entry_sp = from_register(state, sp_term_of(state->sp));
    if (!sp_term_is_known(entry_sp))
        entry_sp = from_slot(state, sp_term_of(state->sp));
    if (is_x86_64(search)) {
        struct sp_term cfa = sp_symbolic_add(state, sp_term_of(state->sp), WORD);
        if (called_without_frame(path, cfa))
            return;
        if (!sp_terms_equal(sp_of(path), sp_term_of(state->sp)))
            frame.padding = state->ignored_sp_bits;
        finish_frame(search, sp_symbolic_add(state, entry_sp, WORD),
                     sp_symbolic_contents(state, entry_sp), &frame);
        is_sure &= calls_were_aligned(path, cfa);
    } else {
        finish_frame(search, entry_sp, value_on_entry(state, SP_AARCH64_LR), &frame);
    }
    keep_result(search, &frame, is_sure);
}

/* Following paths. */

static struct sp_error *add_path(struct search *search, const struct code_path *path,
                                 uint64_t address)
{
    if (search->waiting.count == MOST_WAITING_PATHS || sp_map_find(&search->visited, address))
        return NULL;
    SP_TRY(sp_vector_push(&search->waiting, *path));
    search->waiting.items[search->waiting.count - 1].address = address;
    return NULL;
}

static void take_cheapest_path(struct search *search, struct code_path *path)
{
    struct code_path *cheapest = search->waiting.items;
    SP_FOR_EACH (waiting, &search->waiting)
        if (waiting->cost < cheapest->cost)
            cheapest = waiting;
    *path = *cheapest;
    *cheapest = search->waiting.items[--search->waiting.count];
}

static void note_call(const struct search *search, struct code_path *path)
{
    struct sp_symbolic_state *state = &path->state;
    if (!path->has_called)
        path->sp_at_first_call = sp_of(path);
    path->has_called = true;
    /* On the way out, code that reads a scratch register after a call knows that it survives. */
    for (unsigned number = 0; search->from_entry && number < SP_MAX_REGISTERS; number++)
        if (number != state->sp && !is_preserved(search, number))
            state->registers[number] = sp_symbolic_unknown(state);
}

static struct sp_error *follow_call(struct search *search, struct code_path *path, uint64_t next)
{
    note_call(search, path);
    if (next == search->routine.end && !(search->from_entry && next == search->goal))
        return NULL;
    path->cost += in_routine(search, path->address) ? COST_OF_CALL : COST_OF_CALL_ELSEWHERE;
    return add_path(search, path, next);
}

/* It is a switch or a tail call, and only the frame tells which. */
static void follow_indirect_jump(struct search *search, struct code_path *path,
                                 const struct sp_step *step)
{
    if (search->from_entry) {
        /* The cases of a switch, which no path reaches, have the frame that it has. */
        if (!step->is_linkage_jump && !path->has_released)
            undo_path(search, path, false);
    } else if (step->is_linkage_jump || path->has_released) {
        leave_routine(search, path, step->return_address, step->is_linkage_jump);
    }
}

static uint64_t digest_of(struct sp_term term)
{
    return (uint64_t)term.base << 32 | (uint32_t)term.offsets[term.loads];
}

/* A path takes each loop once, which is wrong for one that probes the stack a page at a time. */
static void check_loop(struct search *search, struct code_path *path, uint64_t target)
{
    const struct sp_map_entry *head = sp_map_find(&search->visited, target);
    if (!head || target > path->address)
        return;
    uint64_t fall = head->value - digest_of(sp_of(path));
    if (fall >= SMALLEST_PROBE && fall <= LARGEST_PROBE)
        sp_symbolic_set(&path->state, path->state.sp, sp_symbolic_unknown(&path->state));
}

static struct sp_step run_instruction(const struct search *search, struct code_path *path,
                                      struct sp_bytes code)
{
    struct sp_term old_sp = sp_of(path);
    struct sp_step step = is_x86_64(search) ? sp_x86_64_step(&path->state, code, path->address)
                                            : sp_aarch64_step(&path->state, code, path->address);
    int64_t rise;
    if (!sp_terms_equal(old_sp, sp_of(path))) {
        bool is_comparable = sp_term_distance(sp_of(path), old_sp, &rise);
        path->has_released = is_comparable ? rise > 0 : sp_term_is_known(sp_of(path));
    }
    return step;
}

/* Runs a path until it ends or calls, and leaves its branches waiting. */
static struct sp_error *follow(struct search *search, struct code_path *path)
{
    while (search->visited.count < MOST_INSTRUCTIONS) {
        if (search->from_entry && path->address == search->goal) {
            undo_path(search, path, true);
            return NULL;
        }
        struct sp_bytes code = sp_text_from(search->text, path->address);
        if (!code.size || sp_map_find(&search->visited, path->address))
            return NULL;
        SP_TRY(sp_map_set(&search->visited, path->address, digest_of(sp_of(path))));
        const struct sp_step step = run_instruction(search, path, code);
        uint64_t next = path->address + step.instruction.length;
        switch (step.instruction.kind) {
        case SP_INSTRUCTION_PLAIN:
            break;
        case SP_INSTRUCTION_CONDITIONAL_JUMP:
            check_loop(search, path, step.instruction.target);
            SP_TRY(add_path(search, path, step.instruction.target));
            break;
        case SP_INSTRUCTION_JUMP:
            if (!step.instruction.has_target) {
                follow_indirect_jump(search, path, &step);
                return NULL;
            }
            next = step.instruction.target;
            break;
        case SP_INSTRUCTION_CALL:
            return follow_call(search, path, next);
        case SP_INSTRUCTION_RETURN:
            if (!search->from_entry)
                leave_routine(search, path, step.return_address, true);
            return NULL;
        case SP_INSTRUCTION_TRAP:
        case SP_INSTRUCTION_INVALID:
            return NULL;
        }
        path->address = next;
    }
    return NULL;
}

static struct sp_error *run_search(struct search *search, uint64_t start, bool after_call)
{
    struct code_path path = {.address = start};
    sp_symbolic_start(&path.state, search->text->arch);
    if (after_call) {
        note_call(search, &path);
        if (!is_x86_64(search))
            path.state.registers[SP_AARCH64_LR] = sp_symbolic_unknown(&path.state);
    }
    SP_TRY(follow(search, &path));
    while (!search->found.finding && search->waiting.count &&
           search->visited.count < MOST_INSTRUCTIONS) {
        take_cheapest_path(search, &path);
        SP_TRY(follow(search, &path));
    }
    return NULL;
}

struct sp_error *sp_find_frame(const struct sp_text *text, struct sp_routine routine, uint64_t pc,
                               bool is_exact, struct sp_found_frame *frame)
{
    AUTO_SEARCH struct search out = {.text = text, .routine = routine};
    AUTO_SEARCH struct search in = {
        .text = text, .routine = routine, .from_entry = true, .goal = pc};
    if (is_exact || pc != routine.end)
        SP_TRY(run_search(&out, pc, !is_exact));
    if (!out.found.finding && routine.start < routine.end && !routine.is_fragment)
        SP_TRY(run_search(&in, routine.start, false));

    const struct sp_found_frame *by_trust[] = {&out.found, &in.found, &out.doubtful, &in.doubtful};
    *frame = (struct sp_found_frame){0};
    for (size_t i = 0; i < SP_COUNT_OF(by_trust) && !frame->finding; i++)
        *frame = *by_trust[i];
    return NULL;
}

struct sp_error *sp_starts_inside_frame(const struct sp_text *text, struct sp_routine routine,
                                        bool *is_inside)
{
    AUTO_SEARCH struct search out = {.text = text, .routine = routine};
    SP_TRY(run_search(&out, routine.start, false));
    unsigned sp = sp_arch_sp(text->arch);
    struct sp_term on_entry = sp_term_of(sp);
    on_entry.offsets[0] = is_x86_64(&out) ? WORD : 0;
    *is_inside = out.found.finding && !sp_terms_equal(out.found.registers[sp], on_entry);
    return NULL;
}
