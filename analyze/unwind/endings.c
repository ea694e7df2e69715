#include "analyze/unwind/endings.h"

#include "analyze/unwind/unwinder.h"

enum {
    WORD = 8,
    CALL_ALIGNMENT = 16,
    /* Few frames are larger than this. */
    SEARCHED_BYTES = 4096,
    CODE_WINDOW = 16,
};

struct sp_error *sp_is_top_of_fiber(const struct sp_address_space *space,
                                    const struct sp_architecture *architecture,
                                    const struct sp_machine *machine, bool *is_top)
{
    uint64_t sp = machine->registers.values[architecture->sp], word;
    *is_top = sp % CALL_ALIGNMENT == 0;
    for (uint64_t offset = 0; *is_top && offset < SEARCHED_BYTES; offset += WORD) {
        if (!sp_stack_word(&machine->stack, sp + offset, &word))
            break;
        if (!word)
            continue;
        const struct sp_site *site;
        SP_TRY(sp_site_at(space, sp_inside_call(word & sp_code_address_mask(space)), &site));
        *is_top = !site || site->return_kind != SP_RETURN_AFTER_CALL;
    }
    return NULL;
}

bool sp_frame_is_on_other_stack(const struct sp_rule *rule,
                                const struct sp_architecture *architecture,
                                struct sp_machine *machine)
{
    /* Scrubbing leaves 0 in place of a pointer to another stack, or leaves the register out. */
    uint64_t base = 0;
    if (rule->kind != SP_RULE_SIMPLE || rule->cfa_register != architecture->fp)
        return false;
    if (!sp_machine_register(machine, architecture->fp, &base) || !base)
        return true;
    return base % WORD == 0 && base > UINT16_MAX && !(base >> SP_MOST_ADDRESS_BITS);
}

bool sp_site_follows_exec(const struct sp_site *site)
{
    const struct sp_architecture *architecture = sp_site_architecture(site);
    uint8_t buffer[2 * CODE_WINDOW];
    return architecture && architecture->follows_exec(
                               sp_site_code(site, site->address, CODE_WINDOW, CODE_WINDOW, buffer));
}
