#include "analyze/disassemble/symbolic.h"

bool sp_term_distance(struct sp_term a, struct sp_term b, int64_t *distance)
{
    *distance = (int64_t)a.offsets[a.loads] - b.offsets[b.loads];
    a.offsets[a.loads] = 0;
    b.offsets[b.loads] = 0;
    return sp_terms_equal(a, b);
}

bool sp_term_constant(struct sp_term term, int64_t *constant)
{
    return sp_term_distance(term, sp_term_of(SP_BASE_ZERO), constant);
}

void sp_symbolic_start(struct sp_symbolic_state *state, enum sp_arch arch)
{
    *state = (struct sp_symbolic_state){
        .next_unknown = SP_FIRST_UNKNOWN_BASE,
        .sp = sp_arch_sp(arch),
        .fp = arch == SP_ARCH_AARCH64 ? SP_AARCH64_FP : SP_X86_64_FP,
    };
    for (unsigned number = 0; number < SP_MAX_REGISTERS; number++)
        state->registers[number] = sp_term_of(number);
}

struct sp_term sp_symbolic_unknown(struct sp_symbolic_state *state)
{
    return sp_term_of(state->next_unknown++);
}

struct sp_term sp_symbolic_add(struct sp_symbolic_state *state, struct sp_term term, int64_t addend)
{
    int32_t *offset = &term.offsets[term.loads];
    return __builtin_add_overflow(*offset, addend, offset) ? sp_symbolic_unknown(state) : term;
}

struct sp_term sp_symbolic_sum(struct sp_symbolic_state *state, struct sp_term a, int sign,
                               struct sp_term b)
{
    int64_t constant;
    if (!sp_term_constant(b, &constant))
        return sp_symbolic_unknown(state);
    return sp_symbolic_add(state, a, sign * constant);
}

struct sp_term sp_symbolic_contents(struct sp_symbolic_state *state, struct sp_term address)
{
    if (address.loads == SP_MOST_LOADS || address.base == SP_BASE_ZERO)
        return sp_symbolic_unknown(state);
    address.loads++;
    return address;
}

static struct sp_stored_word *find_store(struct sp_symbolic_state *state, struct sp_term address)
{
    for (uint32_t i = 0; i < state->store_count; i++)
        if (sp_terms_equal(state->stores[i].address, address))
            return &state->stores[i];
    return NULL;
}

struct sp_term sp_symbolic_load(struct sp_symbolic_state *state, struct sp_term address)
{
    const struct sp_stored_word *store = find_store(state, address);
    return store ? store->value : sp_symbolic_contents(state, address);
}

/* Only the stack matters. Registers are saved before anything else is stored there, so the stores
 * that no longer fit can be left out. */
void sp_symbolic_store(struct sp_symbolic_state *state, struct sp_term address,
                       struct sp_term value)
{
    struct sp_stored_word *store = find_store(state, address);
    int64_t distance;
    if (store) {
        store->value = value;
        return;
    }
    bool in_frame = sp_term_distance(address, state->registers[state->sp], &distance) ||
                    sp_term_distance(address, state->registers[state->fp], &distance);
    if (in_frame && state->store_count < SP_MOST_STORES)
        state->stores[state->store_count++] = (struct sp_stored_word){address, value};
}

static void forget_released_slots(struct sp_symbolic_state *state, struct sp_term sp)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < state->store_count; i++) {
        int64_t distance;
        if (!sp_term_distance(state->stores[i].address, sp, &distance) || distance >= 0)
            state->stores[kept++] = state->stores[i];
    }
    state->store_count = kept;
}

void sp_symbolic_set(struct sp_symbolic_state *state, unsigned number, struct sp_term value)
{
    int64_t rise;
    if (number == state->sp &&
        (!sp_term_distance(value, state->registers[number], &rise) || rise > 0))
        forget_released_slots(state, value);
    state->registers[number] = value;
}
