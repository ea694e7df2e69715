#include "recorder/capture/scrub.h"

#include <errno.h>
#include <fcntl.h>

#include "formats/base/file.h"
#include "recorder/capture/code_pointer.h"
#include "recorder/capture/mapped_file.h"
#include "recorder/target/tracker.h"

#define AARCH64_FPSIMD_HEADER UINT64_C(0x0000021046508001)
#define X86_64_USER_SEGMENTS UINT64_C(0x002b000000000033)
#define X86_64_USER_FLAGS 0x202
#define X86_64_NOP "\x90"
#define AARCH64_GO_NOP "\xe0\x03\x00\xaa" /* mov x0, x0 */

enum {
    MOST_WORDS = SP_MAX_STACK_BYTES / sizeof(uint64_t),
    /* How far from the stack pointer a frame's address may lie. */
    STACK_REACH = 8 << 20,
    /* Below 4 GB, addresses look like ordinary numbers, so little more than the copy counts. */
    LOW_STACK_REACH = SP_MAX_STACK_BYTES,
    FRAME_POINTER = SP_ARCH_HOST == SP_ARCH_AARCH64 ? SP_AARCH64_FP : SP_X86_64_FP,
    MOST_NUMBERED_ARGUMENTS = 1 << 18,
    GO_FUNCTION_ALIGNMENT = 16,
};

struct call_site {
    uint64_t address, file; /* the file's mtime */
    bool follows_call;
};

struct sp_scrubber {
    uint64_t words[MOST_WORDS + 2], chain[SP_MAX_CHAIN_LENGTH];
    struct call_site call_sites[64];
    struct sp_map argument_serials;
    uint32_t last_serial;
};

/* The aligned words of a stack copy, and what stands for them. */
struct stack {
    const struct sp_tracked_process *process;
    uint64_t address;
    const uint8_t *bytes;
    uint64_t *kept;
    size_t count;
};

struct sp_error *sp_scrubber_create(struct sp_scrubber **scrubber)
{
    SP_TRY_ALLOC(*scrubber = calloc(1, sizeof **scrubber));
    return NULL;
}

void sp_scrubber_destroy(struct sp_scrubber *scrubber)
{
    if (scrubber)
        sp_map_free(&scrubber->argument_serials);
    free(scrubber);
}

static uint64_t word_at(const struct stack *stack, size_t index)
{
    uint64_t word = 0;
    if (index < stack->count)
        memcpy(&word, stack->bytes + index * sizeof word, sizeof word);
    return word;
}

/* A call that never returns can be the last instruction of its mapping. */
static const struct sp_range *code_at(const struct sp_tracked_process *process, uint64_t address)
{
    if (address <= UINT16_MAX || address >> 56 || !process)
        return NULL;
    const struct sp_range *mapping = sp_range_map_find(&process->mappings, address);
    return mapping || address % 4096 ? mapping : sp_range_map_find(&process->mappings, address - 1);
}

static uint64_t reach_from(uint64_t address)
{
    return address > UINT32_MAX ? STACK_REACH : LOW_STACK_REACH;
}

static bool lies_above(uint64_t word, uint64_t address)
{
    return word - address <= reach_from(address);
}

/* Printable characters, then NULs. Only the lowest addresses can look like that by chance. */
static bool looks_like_text(uint64_t word)
{
    for (; word; word >>= 8) {
        if ((uint8_t)word != '\n' && ((uint8_t)word < ' ' || (uint8_t)word > '~'))
            return false;
    }
    return true;
}

/* A goroutine's first return address follows no call, but the nop that runtime.goexit starts with.
 */
static bool follows_first_nop(uint64_t address, const uint8_t code[SP_LONGEST_CALL])
{
    const bool is_aarch64 = SP_ARCH_HOST == SP_ARCH_AARCH64;
    const char *nop = is_aarch64 ? AARCH64_GO_NOP : X86_64_NOP;
    size_t size = is_aarch64 ? sizeof AARCH64_GO_NOP - 1 : sizeof X86_64_NOP - 1;
    return address % GO_FUNCTION_ALIGNMENT == size &&
           memcmp(code + SP_LONGEST_CALL - size, nop, size) == 0;
}

/* True where the file cannot tell. */
static bool follows_call(struct sp_scrubber *scrubber, const struct sp_range *mapping,
                         uint64_t address)
{
    const struct sp_tracked_file *file = mapping->value;
    if (!file->identity.size || file->flags & SP_MAP_UNVERIFIED)
        return true;
    struct call_site *site = &scrubber->call_sites[address % SP_COUNT_OF(scrubber->call_sites)];
    if (site->address != address || site->file != file->identity.mtime_ns) {
        uint8_t code[SP_LONGEST_CALL];
        uint64_t offset = mapping->offset + (address - mapping->start) - sizeof code;
        SP_AUTO_CLOSE int fd = sp_open_regular(AT_FDCWD, file->path, NULL);
        bool known = fd >= 0 && sp_file_is_unchanged(fd, &file->identity) &&
                     pread(fd, code, sizeof code, (off_t)offset) == sizeof code;
        bool follows = !known || sp_ends_with_call(code) || follows_first_nop(address, code);
        *site = (struct call_site){address, file->identity.mtime_ns, follows};
    }
    return site->follows_call;
}

/* The word as a code address, without any signature; else 0. In a program that is not position
 * independent, the last three characters of a string can spell an address in its code. */
static uint64_t as_code_pointer(struct sp_scrubber *scrubber,
                                const struct sp_tracked_process *process, uint64_t word)
{
    word &= sp_code_pointer_mask();
    const struct sp_range *mapping = code_at(process, word);
    if (!mapping ||
        (word <= UINT32_MAX && looks_like_text(word) && !follows_call(scrubber, mapping, word)))
        return 0;
    return word;
}

/* By what the kernel saves after the PC: the flags and the segment registers, or the header of the
 * floating-point registers. */
static bool is_interrupted_pc(const struct stack *stack, size_t index)
{
    if (SP_ARCH_HOST == SP_ARCH_AARCH64)
        return word_at(stack, index + 3) == AARCH64_FPSIMD_HEADER;
    return word_at(stack, index + 2) == X86_64_USER_SEGMENTS &&
           (word_at(stack, index + 1) & X86_64_USER_FLAGS) == X86_64_USER_FLAGS;
}

/* A signal frame holds the interrupted PC, which follows no call, and the stack and frame pointers,
 * which are far away if the handler has a stack of its own. */
static void keep_signal_frame(const struct stack *stack, size_t pc)
{
    size_t sp = pc - 1, fp = pc - (SP_ARCH_HOST == SP_ARCH_AARCH64 ? 3 : 6);
    if (fp > pc || !is_interrupted_pc(stack, pc) || !code_at(stack->process, word_at(stack, pc)))
        return;
    stack->kept[pc] = word_at(stack, pc);
    stack->kept[sp] = word_at(stack, sp);
    if (lies_above(word_at(stack, fp), word_at(stack, sp)))
        stack->kept[fp] = word_at(stack, fp);
}

/* Whatever a frame saves of its callers' frames lies above the place where it is saved. */
static void scrub_words(struct sp_scrubber *scrubber, const struct stack *stack)
{
    for (size_t i = 0; i < stack->count; i++) {
        uint64_t word = word_at(stack, i);
        if (word <= UINT16_MAX)
            continue;
        if (lies_above(word, stack->address + i * sizeof word) && word % sizeof word == 0)
            stack->kept[i] = word;
        else
            stack->kept[i] = as_code_pointer(scrubber, stack->process, word);
        keep_signal_frame(stack, i);
    }
}

static void keep_copies(const struct stack *stack, uint64_t word)
{
    for (size_t i = 0; i < stack->count; i++) {
        if (word_at(stack, i) == word)
            stack->kept[i] = word;
    }
}

/* The kernel found a return address beside each frame pointer of its chain, so these are addresses
 * of frames, even where they lead to another stack, as from C to Go. A function that is about to
 * use the register for data has saved that last one, and the unwinder takes it from there. */
static void keep_frame_pointers(const struct stack *stack, const struct sp_sample_record *sample)
{
    uint64_t record = sample->registers[FRAME_POINTER];
    for (uint32_t link = 2; link < sample->user_chain_length; link++) {
        size_t index = (record - stack->address) / sizeof record;
        if (record % sizeof record)
            return;
        if (index >= stack->count) {
            keep_copies(stack, record);
            return;
        }
        record = word_at(stack, index);
        if (record % sizeof record == 0)
            stack->kept[index] = record;
    }
}

static void scrub_stack(struct sp_scrubber *scrubber, struct sp_sample_record *sample,
                        const struct sp_tracked_process *process)
{
    uint64_t sp = sample->registers[sp_arch_sp(SP_ARCH_HOST)];
    size_t size = SP_MIN(sample->stack.size, SP_MAX_STACK_BYTES), skipped = -sp % sizeof(uint64_t);
    if (!process || size <= skipped) {
        sample->stack.size = 0;
        return;
    }
    struct stack stack = {.process = process,
                          .address = sp + skipped,
                          .bytes = sample->stack.data + skipped,
                          .kept = scrubber->words + 1,
                          .count = (size - skipped) / sizeof(uint64_t)};
    memset(scrubber->words, 0, (stack.count + 2) * sizeof(uint64_t));
    scrub_words(scrubber, &stack);
    keep_frame_pointers(&stack, sample);
    sample->stack = (struct sp_bytes){(const uint8_t *)stack.kept - skipped, size};
}

/* A loop that probes a large frame computes the frame's address from a register below the stack
 * pointer, so both directions count. */
static void scrub_registers(struct sp_scrubber *scrubber, struct sp_sample_record *sample,
                            const struct sp_tracked_process *process)
{
    unsigned sp_number = sp_arch_sp(SP_ARCH_HOST), pc_number = sp_arch_pc(SP_ARCH_HOST);
    uint64_t sp = sample->registers[sp_number];
    for (unsigned i = 0; i < SP_MAX_REGISTERS; i++) {
        uint64_t *value = &sample->registers[i], bit = UINT64_C(1) << i;
        if (!(sample->register_mask & bit) || i == sp_number || i == pc_number ||
            i == SP_AARCH64_VG)
            continue;
        if (i == FRAME_POINTER && sample->user_chain_length > 1 && *value % sizeof *value == 0)
            continue;
        bool near_stack = process && *value % sizeof(uint64_t) == 0 &&
                          (lies_above(*value, sp) || lies_above(sp, *value));
        if (!near_stack)
            *value = as_code_pointer(scrubber, process, *value);
        if (!*value)
            sample->register_mask &= ~bit;
    }
}

/* Where the frame pointer held data, the kernel took memory for return addresses. */
static void scrub_chain(struct sp_scrubber *scrubber, struct sp_sample_record *sample,
                        const struct sp_tracked_process *process)
{
    uint32_t length = 0;
    for (; length < SP_MIN(sample->user_chain_length, SP_MAX_CHAIN_LENGTH); length++) {
        uint64_t address = sample->user_chain[length];
        scrubber->chain[length] = length ? as_code_pointer(scrubber, process, address) : address;
        if (!scrubber->chain[length])
            break;
    }
    sample->user_chain = scrubber->chain;
    sample->user_chain_length = length;
}

void sp_scrub_sample(struct sp_scrubber *scrubber, struct sp_sample_record *sample,
                     const struct sp_tracked_process *process)
{
    /* A 32-bit process gives only its leaf frame. */
    if (sample->flags & SP_SAMPLE_32_BIT)
        process = NULL;
    scrub_chain(scrubber, sample, process);
    scrub_stack(scrubber, sample, process);
    scrub_registers(scrubber, sample, process);
}

struct sp_error *sp_scrub_wait_sample(struct sp_scrubber *scrubber, struct sp_sample_record *sample,
                                      const struct sp_tracked_process *process)
{
    unsigned number_at = sp_arch_call_number(SP_ARCH_HOST);
    unsigned argument_at = sp_arch_call_argument(SP_ARCH_HOST);
    uint64_t number = sample->registers[number_at], argument = sample->registers[argument_at];
    bool has_argument = sample->register_mask >> argument_at & 1;
    bool is_from_proc = !(sample->flags & SP_SAMPLE_IN_KERNEL);
    sp_scrub_sample(scrubber, sample, process);
    /* Only x86-64 shows whether the thread is in a system call. */
    bool may_be_in_call =
        is_from_proc || SP_ARCH_HOST == SP_ARCH_AARCH64 || number == (uint64_t)-ENOSYS;
    if (!has_argument || !may_be_in_call)
        return NULL;

    /* A value that is forgotten gets a new serial, so two are never confused. */
    if (scrubber->argument_serials.count == MOST_NUMBERED_ARGUMENTS)
        sp_map_free(&scrubber->argument_serials);
    struct sp_map_entry *serial = sp_map_insert(&scrubber->argument_serials, argument);
    SP_TRY_ALLOC(serial);
    if (!serial->value)
        serial->value = ++scrubber->last_serial;
    sample->registers[argument_at] = serial->value;
    sample->register_mask |= UINT64_C(1) << argument_at;
    if (is_from_proc) {
        sample->registers[number_at] = number;
        sample->register_mask |= UINT64_C(1) << number_at;
    }
    return NULL;
}
