#include "analyze/unwind/architecture.h"

#include "analyze/disassemble/symbolic.h"

enum {
    RAX,
    RDX,
    RCX,
    RBX,
    RSI,
    RDI,
    RBP,
    RSP,
    R8,
    RIP = SP_X86_64_PC
};

enum {
    CALL_RELATIVE = 0xe8,
    JUMP_RELATIVE = 0xe9,
    PUSH_IMMEDIATE = 0x68,
    BOUND_PREFIX = 0xf2,
    GROUP_5 = 0xff, /* an indirect call, jump or push, by the next byte */
    LONGEST_CALL = 7,
};

#define STARTS_WITH(code, offset, bytes) matches(code, offset, bytes, sizeof(bytes) - 1)

static bool matches(struct sp_code code, ptrdiff_t offset, const char *bytes, size_t size)
{
    return offset >= -(ptrdiff_t)code.before && offset + (ptrdiff_t)size <= (ptrdiff_t)code.after &&
           memcmp(code.at + offset, bytes, size) == 0;
}

/* The length of `call *operand`, from the two bytes after its opcode; 0 for any other. */
static size_t indirect_call_length(uint8_t modrm, uint8_t sib)
{
    unsigned mode = modrm >> 6, operation = modrm >> 3 & 7, base = modrm & 7;
    if (operation != 2)
        return 0;
    if (mode == 3)
        return 2;
    bool has_sib = base == 4, no_base = mode == 0 && (has_sib ? sib & 7 : base) == 5;
    return 2 + has_sib + (mode == 1 ? 1 : mode == 2 || no_base ? 4 : 0);
}

static enum sp_call_kind call_before(struct sp_code code, int64_t *distance)
{
    if (code.before >= 5 && code.at[-5] == CALL_RELATIVE) {
        int32_t relative;
        memcpy(&relative, code.at - 4, sizeof relative);
        *distance = relative;
        return SP_DIRECT_CALL;
    }
    for (size_t length = 2; length <= SP_MIN(code.before, LONGEST_CALL); length++) {
        const uint8_t *start = code.at - length;
        if (start[0] == GROUP_5 &&
            indirect_call_length(start[1], length > 2 ? start[2] : 0) == length)
            return SP_INDIRECT_CALL;
    }
    return SP_NOT_A_CALL;
}

/* mov $SYS_rt_sigreturn,%rax (or %eax); syscall: at the start, between the two, or after. */
static bool in_signal_return(struct sp_code code)
{
    static const char wide[] = "\x48\xc7\xc0\x0f\0\0\0\x0f\x05",
                      narrow[] = "\xb8\x0f\0\0\0\x0f\x05";
    return STARTS_WITH(code, 0, wide) || STARTS_WITH(code, -7, wide) ||
           STARTS_WITH(code, -9, wide) || STARTS_WITH(code, 0, narrow) ||
           STARTS_WITH(code, -5, narrow) || STARTS_WITH(code, -7, narrow);
}

static bool ends_coroutine(struct sp_code code)
{
    ptrdiff_t at = STARTS_WITH(code, 0, "\xf3\x0f\x1e\xfa") ? 4 : 0; /* endbr64 */
    /* glibc's __start_context: mov %rbx,%rsp */
    if (STARTS_WITH(code, at, "\x48\x89\xdc"))
        return true;
    /* Boost.Context and its copies: xor %rdi,%rdi; call _exit; hlt */
    return STARTS_WITH(code, at, "\x48\x31\xff\xe8") && STARTS_WITH(code, at + 8, "\xf4");
}

/* mov $SYS_execve,%eax; syscall */
static bool follows_exec(struct sp_code code)
{
    return STARTS_WITH(code, -7, "\xb8\x3b\0\0\0\x0f\x05");
}

static uint64_t signal_context_offset(unsigned number)
{
    enum {
        REGISTERS_IN_UCONTEXT = 40
    };
    static const uint8_t positions[] = {[RDI] = 8,  [RSI] = 9,  [RBP] = 10, [RBX] = 11,
                                        [RDX] = 12, [RAX] = 13, [RCX] = 14, [RSP] = 15};
    unsigned position = number == RIP ? 16 : number >= R8 ? number - R8 : positions[number];
    return REGISTERS_IN_UCONTEXT + 8 * position;
}

static int pushed_in_plt(struct sp_code code)
{
    ptrdiff_t at = STARTS_WITH(code, 0, "\xf3\x0f\x1e\xfa") ? 4 : 0; /* endbr64 */
    if (STARTS_WITH(code, at, "\x41\xbb"))                           /* mold: mov $index,%r11d */
        at += 6;
    if (at + 2 > (ptrdiff_t)code.after)
        return -1;
    at += code.at[at] == BOUND_PREFIX;
    if (STARTS_WITH(code, at, "\xff\x25")) /* jmp *slot; in the header it follows a push */
        return STARTS_WITH(code, -6, "\xff\x35") ? 16 : 0;
    return code.at[at] == PUSH_IMMEDIATE ? 0 : code.at[at] == JUMP_RELATIVE ? 8 : -1;
}

const struct sp_architecture sp_x86_64 = {
    .arch = SP_ARCH_X86_64,
    .sp = RSP,
    .fp = RBP,
    .pc = RIP,
    .return_column = RIP,
    .callee_saved = SP_X86_64_CALLEE_SAVED,
    .call_before = call_before,
    .in_signal_return = in_signal_return,
    .ends_coroutine = ends_coroutine,
    .follows_exec = follows_exec,
    .signal_context_offset = signal_context_offset,
    .pushed_in_plt = pushed_in_plt,
};
