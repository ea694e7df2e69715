/* One frame's registers, and the stack copy that they are recovered from. */
#pragma once

#include "formats/spool/record.h"

#define SP_REGISTER_BIT(number) (UINT64_C(1) << (number))

struct sp_stack_copy {
    uint64_t start; /* the address of the first byte */
    struct sp_bytes bytes;
};

static inline bool sp_stack_read(const struct sp_stack_copy *stack, uint64_t address, size_t size,
                                 uint64_t *value)
{
    uint64_t offset = address - stack->start;
    if (SP_UNLIKELY(offset >= stack->bytes.size || stack->bytes.size - offset < size))
        return false;
    *value = 0;
    memcpy(value, stack->bytes.data + offset, size);
    return true;
}

static inline bool sp_stack_word(const struct sp_stack_copy *stack, uint64_t address,
                                 uint64_t *value)
{
    return sp_stack_read(stack, address, sizeof *value, value);
}

/* An epilogue's CFI still names the slots that it has popped. They lie just below the copy, and the
 * registers have their values again. */
static inline bool sp_slot_is_popped(const struct sp_stack_copy *stack, uint64_t slot)
{
    const uint64_t red_zone_size = 128;
    return stack->start - slot - 1 < red_zone_size;
}

/* A saved register is read from the stack only if some later frame needs it. */
struct sp_registers {
    uint64_t known;
    /* Scratch registers that a step has passed over. They hold only where the code says so. */
    uint64_t lapsed;
    uint64_t saved; /* for these, `values` has the address where the value is */
    uint64_t values[SP_MAX_REGISTERS];
};

static inline void sp_register_set(struct sp_registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= SP_REGISTER_BIT(number);
    registers->saved &= ~SP_REGISTER_BIT(number);
}

static inline void sp_register_set_saved(struct sp_registers *registers, unsigned number,
                                         uint64_t address)
{
    registers->values[number] = address;
    registers->known |= SP_REGISTER_BIT(number);
    registers->saved |= SP_REGISTER_BIT(number);
}

/* For a step to the caller, in which only `kept` is sure to survive. */
static inline void sp_registers_keep(struct sp_registers *registers, uint64_t kept)
{
    kept |= SP_REGISTER_BIT(SP_AARCH64_VG);
    registers->lapsed = (registers->lapsed | registers->known) & ~kept;
    registers->known &= kept;
}

/* Those that a callee may have left alone. Every call changes the link register. */
static inline uint64_t sp_lapsed_registers(const struct sp_registers *registers)
{
    return registers->lapsed & ~registers->known & ~registers->saved &
           (SP_REGISTER_BIT(SP_AARCH64_LR) - 1);
}

/* What a rule or an expression works on. */
struct sp_machine {
    struct sp_registers registers;
    struct sp_stack_copy stack;
    const uint32_t *red_zone; /* as in struct sp_sample_record, or NULL */
    uint64_t last_record_end; /* of the last frame record that was followed, or 0 */
    bool read_failed;         /* the last failure was a read outside the copy, at this address: */
    uint64_t failed_address;
};

static inline bool sp_red_zone_word(const struct sp_machine *machine, uint64_t address,
                                    uint64_t *value)
{
    uint64_t below = machine->stack.start - address, index = below / sizeof *value - 1;
    if (!machine->red_zone || below % sizeof *value || index >= SP_RED_ZONE_WORDS ||
        !machine->red_zone[index])
        return false;
    *value = machine->stack.start + machine->red_zone[index];
    return true;
}

static inline bool sp_machine_read(struct sp_machine *machine, uint64_t address, size_t size,
                                   uint64_t *value)
{
    if (SP_LIKELY(sp_stack_read(&machine->stack, address, size, value)))
        return true;
    if (size == sizeof *value && sp_red_zone_word(machine, address, value))
        return true;
    machine->read_failed = true;
    machine->failed_address = address;
    return false;
}

static inline bool sp_machine_register(struct sp_machine *machine, uint64_t number, uint64_t *value)
{
    const struct sp_registers *registers = &machine->registers;
    if (SP_UNLIKELY(number >= SP_MAX_REGISTERS || !(registers->known >> number & 1)))
        return false;
    *value = registers->values[number];
    return !(registers->saved >> number & 1) ||
           sp_machine_read(machine, *value, sizeof *value, value);
}

/* For a register that a frame's address is computed from. If that is a scratch register, the code
 * counts on its callee to leave it alone, as OpenSSL's does with its private helpers. */
static inline bool sp_machine_base_register(struct sp_machine *machine, uint64_t number,
                                            uint64_t *value)
{
    struct sp_registers *registers = &machine->registers;
    if (SP_LIKELY(sp_machine_register(machine, number, value)))
        return true;
    if (number >= SP_MAX_REGISTERS || !(sp_lapsed_registers(registers) >> number & 1))
        return false;
    *value = registers->values[number];
    return true;
}
