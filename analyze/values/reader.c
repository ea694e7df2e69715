#include "analyze/values/reader.h"

#include "analyze/unwind/python_merge.h"

enum {
    /* An entry value can depend on the caller's, and so on up the stack. */
    MOST_EVALUATIONS = 128
};

struct native_frame {
    const struct sp_argument_plan *plan;
    const struct sp_site *site;
    size_t walk_index;
    struct sp_machine machine;
    uint64_t cfa, bias;
    bool is_interrupted;
};

struct sp_argument_reader {
    struct sp_frame_visitor visitor;
    struct sp_planner *planner;
    SP_VECTOR(const struct sp_argument_plan *) plans; /* by site */

    const struct sp_address_space *space;
    const struct sp_walk *walk;
    SP_VECTOR(struct native_frame) frames;
    bool has_guessed;
    unsigned evaluations;
};

static struct sp_error *find_plan(struct sp_argument_reader *reader, struct native_frame *frame)
{
    uint32_t number = frame->site->number;
    if (number >= reader->plans.count)
        SP_TRY(sp_vector_resize(&reader->plans, number + 1));
    const struct sp_argument_plan **plan = &reader->plans.items[number];
    if (!*plan)
        SP_TRY(sp_planner_plan(reader->planner, reader->space, frame->site, frame->bias, plan));
    frame->plan = *plan;
    return NULL;
}

static struct sp_error *visit(struct sp_frame_visitor *visitor,
                              const struct sp_visited_frame *visited)
{
    struct sp_argument_reader *reader =
        SP_CONTAINER_OF(visitor, struct sp_argument_reader, visitor);
    const struct sp_architecture *architecture = sp_architecture_of(reader->space->process->arch);
    struct native_frame frame = {.site = visited->site,
                                 .walk_index = visited->depth,
                                 .machine = visited->machine,
                                 .cfa = visited->cfa,
                                 .is_interrupted = visited->is_interrupted};
    struct sp_registers *registers = &frame.machine.registers;
    uint64_t pc = registers->values[architecture->pc];
    frame.bias = (frame.is_interrupted ? pc : sp_inside_call(pc)) - frame.site->address;

    /* A guessed step finds the caller, but may miss where its registers were saved. */
    uint64_t sp = SP_REGISTER_BIT(architecture->sp);
    if (reader->has_guessed)
        registers->known &= sp;
    else if (!frame.is_interrupted)
        registers->known &= architecture->callee_saved | sp;
    reader->has_guessed = reader->walk->guessed;

    SP_TRY(find_plan(reader, &frame));
    if (frame.is_interrupted)
        registers->known &= ~frame.plan->changing_registers;
    return sp_vector_push(&reader->frames, frame);
}

struct sp_error *sp_argument_reader_create(struct sp_planner *planner,
                                           struct sp_argument_reader **reader)
{
    SP_TRY_ALLOC(*reader = calloc(1, sizeof **reader));
    (*reader)->visitor.visit = visit;
    (*reader)->planner = planner;
    return NULL;
}

void sp_argument_reader_destroy(struct sp_argument_reader *reader)
{
    if (!reader)
        return;
    sp_vector_free(&reader->plans);
    sp_vector_free(&reader->frames);
    free(reader);
}

struct sp_frame_visitor *sp_argument_reader_begin(struct sp_argument_reader *reader,
                                                  const struct sp_address_space *space,
                                                  const struct sp_walk *walk)
{
    reader->space = space;
    reader->walk = walk;
    reader->frames.count = 0;
    reader->has_guessed = false;
    return &reader->visitor;
}

static bool read_passed(struct sp_argument_reader *reader, struct native_frame *frame, int number,
                        size_t size, uint64_t *value);

/* Only the low `size` bytes of the result are sure. They depend on no higher ones of an operand. */
static bool evaluate(struct sp_argument_reader *reader, struct native_frame *frame,
                     const struct sp_piece *piece, size_t size, uint64_t *result)
{
    if (++reader->evaluations > MOST_EVALUATIONS)
        return false;
    if (!piece->is_value || piece->reads_memory)
        size = sizeof *result;
    Dwarf_Op operations[SP_MOST_PIECE_OPERATIONS];
    for (size_t i = 0; i < piece->expression.count; i++) {
        Dwarf_Op *operation = &operations[i];
        *operation = piece->expression.operations[i];
        if (operation->atom == DW_OP_addr) {
            operation->atom = DW_OP_constu;
            operation->number += frame->bias;
        } else if (operation->atom == DW_OP_entry_value) {
            operation->atom = DW_OP_constu;
            if (!read_passed(reader, frame, (int)operation->number, size, &operation->number))
                return false;
        }
    }
    bool is_value;
    return sp_expression_evaluate((struct sp_expression){operations, piece->expression.count},
                                  &frame->machine, frame->cfa ? &frame->cfa : NULL, result,
                                  &is_value);
}

static bool is_same_symbol(const char *wanted, const char *symbol)
{
    size_t length = strcspn(symbol, "@");
    return strlen(wanted) == length && memcmp(wanted, symbol, length) == 0;
}

/* The caller may have called another function, which ended in a tail call to this one. */
static bool has_called(struct sp_argument_reader *reader, struct native_frame *caller,
                       const struct native_frame *callee)
{
    const struct sp_planned_call *call = &caller->plan->call;
    const struct sp_argument_plan *plan = callee->plan;
    uint64_t entry = plan->entry + callee->bias, target;
    if (call->target && call->target + caller->bias == entry)
        return true;
    if (call->target_name)
        return plan->public_name && is_same_symbol(call->target_name, plan->public_name);
    return call->target_value &&
           evaluate(reader, caller, call->target_value, sizeof target, &target) && target == entry;
}

/* What a frame put in a register for the call that it is making. */
static bool read_from_caller(struct sp_argument_reader *reader, struct native_frame *caller,
                             int number, size_t size, uint64_t *value)
{
    struct sp_entry_copy copy = {0};
    if (number < SP_COPIED_REGISTERS)
        copy = caller->plan->copies.registers[number];
    if (copy.size >= size && copy.origin == SP_FROM_CONSTANT) {
        *value = (uint64_t)copy.constant;
        return true;
    }
    const struct sp_planned_call *call = &caller->plan->call;
    for (size_t i = 0; i < call->register_count; i++)
        if (call->registers[i].number == number &&
            evaluate(reader, caller, call->registers[i].value, size, value))
            return true;
    return copy.size >= size && ++reader->evaluations <= MOST_EVALUATIONS &&
           read_passed(reader, caller, copy.origin, size, value);
}

/* What the low `size` bytes of a register held when the frame's function was entered. */
static bool read_passed(struct sp_argument_reader *reader, struct native_frame *frame, int number,
                        size_t size, uint64_t *value)
{
    if (frame->is_interrupted && frame->site->address == frame->plan->entry)
        return sp_machine_register(&frame->machine, (uint64_t)number, value);
    for (size_t i = 0; i < SP_COPIED_REGISTERS; i++) {
        struct sp_entry_copy copy = frame->plan->copies.registers[i];
        if (copy.origin == number && copy.size >= size &&
            sp_machine_register(&frame->machine, i, value))
            return true;
    }
    struct native_frame *caller = frame + 1;
    if (caller == reader->frames.items + reader->frames.count || caller->is_interrupted ||
        caller->walk_index != frame->walk_index + 1 || !frame->plan->is_entered_once)
        return false;
    return has_called(reader, caller, frame) &&
           read_from_caller(reader, caller, number, size, value);
}

static size_t bytes_needed(const struct sp_piece *piece, const struct sp_argument_field *field)
{
    return field->offset + field->size - piece->offset;
}

static uint64_t part_of(const struct sp_piece *piece, const struct sp_argument_field *field,
                        uint64_t whole)
{
    return whole >> 8 * (field->offset - piece->offset);
}

static bool read_at_call(struct sp_argument_reader *reader, struct native_frame *frame,
                         const struct sp_planned_field *planned, uint64_t *bits)
{
    reader->evaluations = 0;
    if (!planned->on_entry || !read_passed(reader, frame, planned->on_entry->in_register,
                                           bytes_needed(planned->on_entry, &planned->field), bits))
        return false;
    *bits = part_of(planned->on_entry, &planned->field, *bits);
    return true;
}

static bool read_now(struct sp_argument_reader *reader, struct native_frame *frame,
                     const struct sp_planned_field *planned, uint64_t *bits)
{
    const struct sp_piece *piece = planned->now;
    uint64_t result;
    reader->evaluations = 0;
    if (!piece || !evaluate(reader, frame, piece, bytes_needed(piece, &planned->field), &result))
        return false;
    if (piece->is_value) {
        *bits = part_of(piece, &planned->field, result);
        return true;
    }
    if (planned->must_be_above_cfa && (!frame->cfa || result < frame->cfa))
        return false;
    uint64_t address = result + planned->field.offset - piece->offset;
    return sp_stack_read(&frame->machine.stack, address, planned->field.size, bits);
}

static struct sp_argument read_argument(struct sp_argument_reader *reader,
                                        struct native_frame *frame,
                                        const struct sp_planned_field *planned)
{
    const struct sp_argument_field *field = &planned->field;
    struct sp_argument argument = {.planned = planned};
    uint64_t bits;
    if (read_at_call(reader, frame, planned, &bits))
        argument.moment = SP_ARGUMENT_AT_CALL;
    else if (read_now(reader, frame, planned, &bits))
        argument.moment = field->is_const ? SP_ARGUMENT_AT_CALL : SP_ARGUMENT_AT_SAMPLE;
    else
        return argument;
    argument.value = sp_field_extend(field, bits);
    /* An optimizer may keep a boolean in one bit, with anything in the others. */
    if (field->kind == SP_SCALAR_BOOLEAN && argument.value > 1)
        return (struct sp_argument){.planned = planned};
    return argument;
}

static struct sp_error *read_frame(struct sp_argument_reader *reader, struct native_frame *frame,
                                   size_t depth, sp_arguments *arguments)
{
    for (size_t i = 0; i < frame->plan->field_count; i++) {
        struct sp_argument argument = read_argument(reader, frame, &frame->plan->fields[i]);
        argument.depth = (uint32_t)depth + argument.planned->level;
        SP_TRY(sp_vector_push(arguments, argument));
    }
    return NULL;
}

struct sp_error *sp_argument_reader_end(struct sp_argument_reader *reader, size_t kernel_depth,
                                        sp_arguments *arguments)
{
    const struct sp_walk *walk = reader->walk;
    size_t depth = kernel_depth, next = 0;
    for (size_t i = 0; i < walk->depth; i++) {
        if (!walk->sites[i] || walk->sites[i] & SP_PYTHON_SITE) {
            depth++;
            continue;
        }
        while (next < reader->frames.count &&
               reader->frames.items[next].site->number != walk->sites[i])
            next++;
        if (next == reader->frames.count)
            break;
        struct native_frame *frame = &reader->frames.items[next++];
        SP_TRY(read_frame(reader, frame, depth, arguments));
        depth += frame->plan->frame_count;
    }
    return NULL;
}
