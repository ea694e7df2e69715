#include "analyze/budget/absent_function.h"

#include "analyze/module/symbol_table.h"
#include "analyze/symbolize/demangle.h"

struct sp_error *sp_defined_functions_add(struct sp_defined_functions *list,
                                          const struct sp_module_code *code)
{
    if (code->problem)
        return NULL;
    SP_FOR_EACH (symbol, &sp_symbolizer_symbols(code->symbolizer)->symbols) {
        struct sp_defined_function function = {.code = code, .symbol = symbol};
        SP_TRY(sp_demangle(symbol->name, &list->names, &function.name));
        SP_TRY(sp_vector_push(&list->functions, function));
    }
    return NULL;
}

void sp_defined_functions_free(struct sp_defined_functions *list)
{
    sp_vector_free(&list->functions);
    sp_arena_free(&list->names);
}

static bool has_name(const struct sp_function_name *function, const struct sp_filter_words *name)
{
    return sp_filter_words_match(name, function->function) ||
           sp_filter_words_match(name, function->signature);
}

/* What a stack would call the function that holds the address. */
static struct sp_error *name_in_stacks(const struct sp_module_code *code, uint64_t address,
                                       struct sp_function_name *name)
{
    SP_AUTO_VECTOR sp_named_frames frames = {0};
    SP_TRY(sp_symbolizer_resolve(code->symbolizer, address, &frames));
    *name = frames.items[frames.count - 1].name;
    return NULL;
}

/* An indirect jump counts, though it may be that of a switch. */
static struct sp_error *find_tail_call(const struct sp_defined_function *function,
                                       const struct sp_filter_words *name, bool *found)
{
    const struct sp_symbol *symbol = function->symbol;
    *found = !symbol->has_size;
    for (uint64_t address = symbol->address; !*found && address < symbol->end;) {
        struct sp_instruction instruction = sp_module_code_decode(function->code, address);
        address += instruction.length;
        bool is_jump = instruction.kind == SP_INSTRUCTION_JUMP ||
                       instruction.kind == SP_INSTRUCTION_CONDITIONAL_JUMP;
        if (instruction.kind == SP_INSTRUCTION_INVALID || (is_jump && !instruction.has_target)) {
            *found = true;
        } else if (is_jump &&
                   (instruction.target < symbol->address || instruction.target >= symbol->end)) {
            struct sp_function_name target;
            SP_TRY(name_in_stacks(function->code, instruction.target, &target));
            *found = !has_name(&target, name);
        }
    }
    return NULL;
}

static struct sp_error *doubt_definition(const struct sp_defined_function *function,
                                         const struct sp_filter_words *name, const char **doubt)
{
    struct sp_function_name shown;
    SP_TRY(name_in_stacks(function->code, function->symbol->address, &shown));
    bool has_tail_call;
    SP_TRY(find_tail_call(function, name, &has_tail_call));
    if (!has_name(&shown, name))
        *doubt = "stacks show this function's code under another name; use that one";
    else if (!shown.file)
        *doubt = "no sample has this function, but it may be inlined unseen; build it with -g";
    else if (has_tail_call)
        *doubt = "no sample has this function, but it may leave the stack by a tail call; build "
                 "it with -fno-optimize-sibling-calls -fno-jump-tables, or mark it as a region";
    else
        *doubt = NULL;
    return NULL;
}

struct sp_error *sp_doubt_absent_function(const struct sp_defined_functions *list,
                                          const struct sp_filter_words *name, const char **doubt)
{
    *doubt = "no sample has such a function, and no binary in the stacks is known to define it; "
             "correct its name, or mark it as a region";
    SP_FOR_EACH (function, &list->functions) {
        if (!has_name(&function->name, name))
            continue;
        SP_TRY(doubt_definition(function, name, doubt));
        if (*doubt)
            break;
    }
    return NULL;
}
