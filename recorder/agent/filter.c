#include "recorder/agent/filter.h"

#include <linux/seccomp.h>
#include <stddef.h>

#include "recorder/agent/machine.h"

enum {
    MOST_STEPS = 20000,
    MOST_BRANCHES = 32
};

/* A value is 32 bits, or this. */
#define UNKNOWN UINT64_MAX

struct trial {
    const struct sock_fprog *filter;
    uint32_t number;
    const int32_t *arguments;
    unsigned steps;
};

struct bpf_machine {
    uint64_t a, x, memory[BPF_MEMWORDS];
};

static uint64_t load_data(const struct trial *trial, uint32_t offset)
{
    if (offset == offsetof(struct seccomp_data, nr))
        return trial->number;
    if (offset == offsetof(struct seccomp_data, arch))
        return SP_HOST_AUDIT_ARCH;
    size_t index = (offset - offsetof(struct seccomp_data, args)) / sizeof(uint64_t);
    if (index >= SP_KNOWN_ARGUMENTS || trial->arguments[index] == SP_ANY_ARGUMENT)
        return UNKNOWN;
    uint64_t argument = (int64_t)trial->arguments[index];
    bool is_low_half = offset % sizeof(uint64_t) == 0;
    return is_low_half ? (uint32_t)argument : argument >> 32;
}

static uint64_t load(const struct trial *trial, const struct bpf_machine *machine,
                     struct sock_filter instruction)
{
    switch (BPF_MODE(instruction.code)) {
    case BPF_ABS:
        return load_data(trial, instruction.k);
    case BPF_IMM:
        return instruction.k;
    case BPF_MEM:
        return machine->memory[instruction.k % BPF_MEMWORDS];
    default:
        return sizeof(struct seccomp_data);
    }
}

static uint64_t compute(unsigned operation, uint64_t left, uint64_t right)
{
    if (operation == BPF_AND && (left == 0 || right == 0))
        return 0;
    if (left == UNKNOWN || right == UNKNOWN)
        return UNKNOWN;
    switch (operation) {
    case BPF_ADD:
        return (uint32_t)(left + right);
    case BPF_SUB:
        return (uint32_t)(left - right);
    case BPF_MUL:
        return (uint32_t)(left * right);
    case BPF_DIV:
        return right ? left / right : UNKNOWN;
    case BPF_AND:
        return left & right;
    case BPF_OR:
        return left | right;
    case BPF_XOR:
        return left ^ right;
    case BPF_LSH:
        return (uint32_t)(left << right % 32);
    case BPF_RSH:
        return left >> right % 32;
    default:
        return (uint32_t)-left;
    }
}

static bool holds(unsigned comparison, uint64_t left, uint64_t right)
{
    switch (comparison) {
    case BPF_JEQ:
        return left == right;
    case BPF_JGT:
        return left > right;
    case BPF_JGE:
        return left >= right;
    default:
        return (left & right) != 0;
    }
}

static bool lets_through(uint64_t verdict)
{
    uint32_t action = verdict & SECCOMP_RET_ACTION_FULL;
    return verdict != UNKNOWN && (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG);
}

/* NOLINTNEXTLINE(misc-no-recursion): MOST_BRANCHES limits it */
static bool run(struct trial *trial, struct bpf_machine machine, size_t next, unsigned branches)
{
    while (next < trial->filter->len && trial->steps++ < MOST_STEPS) {
        struct sock_filter instruction = trial->filter->filter[next++];
        unsigned operation = BPF_OP(instruction.code);
        uint64_t operand = BPF_SRC(instruction.code) == BPF_X ? machine.x : instruction.k;
        switch (BPF_CLASS(instruction.code)) {
        case BPF_LD:
            machine.a = load(trial, &machine, instruction);
            break;
        case BPF_LDX:
            machine.x = load(trial, &machine, instruction);
            break;
        case BPF_ST:
            machine.memory[instruction.k % BPF_MEMWORDS] = machine.a;
            break;
        case BPF_STX:
            machine.memory[instruction.k % BPF_MEMWORDS] = machine.x;
            break;
        case BPF_ALU:
            /* The kernel ends the thread at a division by zero. */
            if (operation == BPF_DIV && (operand == 0 || operand == UNKNOWN))
                return false;
            machine.a = compute(operation, machine.a, operand);
            break;
        case BPF_JMP:
            if (operation == BPF_JA)
                next += instruction.k;
            else if (machine.a != UNKNOWN && operand != UNKNOWN)
                next += holds(operation, machine.a, operand) ? instruction.jt : instruction.jf;
            else if (branches < MOST_BRANCHES &&
                     run(trial, machine, next + instruction.jt, branches + 1))
                next += instruction.jf;
            else
                return false;
            break;
        case BPF_RET:
            return lets_through(BPF_RVAL(instruction.code) == BPF_A ? machine.a : instruction.k);
        default:
            if (BPF_MISCOP(instruction.code) == BPF_TAX)
                machine.x = machine.a;
            else
                machine.a = machine.x;
        }
    }
    return false;
}

bool sp_filter_allows(const struct sock_fprog *filter, uint32_t number,
                      const int32_t arguments[static SP_KNOWN_ARGUMENTS])
{
    struct trial trial = {filter, number, arguments, 0};
    return run(&trial, (struct bpf_machine){0}, 0, 0);
}
