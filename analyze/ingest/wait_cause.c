#include "analyze/ingest/wait_cause.h"

#include <assert.h>

enum {
    NONE = -1, /* the architecture lacks the call */
    /* Above these bits an address may have a tag. */
    ADDRESS_BITS = 52,
};

enum object_kind {
    NO_OBJECT,
    ADDRESS,
    NUMBER, /* an int: a descriptor, or a semaphore set */
};

/* What a stack's kernel frames say, whatever the registers are. */
struct wait_kind {
    enum sp_wait_reason reason;
    enum object_kind object;
};

/* clang-format off */
static const struct system_call {
    const char *name;
    int x86_64, aarch64;
    struct wait_kind kind;
} system_calls[] = {
    {"futex",            202,   98, {SP_WAIT_LOCK, ADDRESS}},
    {"futex_wait",       455,  455, {SP_WAIT_LOCK, ADDRESS}},
    {"futex_waitv",      449,  449, {SP_WAIT_LOCK, NO_OBJECT}},
    {"semop",             65,  193, {SP_WAIT_LOCK, NUMBER}},
    {"semtimedop",       220,  192, {SP_WAIT_LOCK, NUMBER}},
    {"flock",             73,   32, {SP_WAIT_FILE_LOCK, NUMBER}},
    {"fcntl",             72,   25, {SP_WAIT_FILE_LOCK, NUMBER}},
    {"nanosleep",         35,  101, {SP_WAIT_SLEEP, NO_OBJECT}},
    {"clock_nanosleep",  230,  115, {SP_WAIT_SLEEP, NO_OBJECT}},
    {"read",               0,   63, {SP_WAIT_IO, NUMBER}},
    {"write",              1,   64, {SP_WAIT_IO, NUMBER}},
    {"readv",             19,   65, {SP_WAIT_IO, NUMBER}},
    {"writev",            20,   66, {SP_WAIT_IO, NUMBER}},
    {"pread64",           17,   67, {SP_WAIT_IO, NUMBER}},
    {"pwrite64",          18,   68, {SP_WAIT_IO, NUMBER}},
    {"preadv",           295,   69, {SP_WAIT_IO, NUMBER}},
    {"pwritev",          296,   70, {SP_WAIT_IO, NUMBER}},
    {"ioctl",             16,   29, {SP_WAIT_IO, NUMBER}},
    {"splice",           275,   76, {SP_WAIT_IO, NO_OBJECT}},
    {"sendfile64",        40,   71, {SP_WAIT_IO, NO_OBJECT}},
    {"io_uring_enter",   426,  426, {SP_WAIT_IO, NUMBER}},
    {"io_getevents",     208,    4, {SP_WAIT_DISK, NO_OBJECT}},
    {"fsync",             74,   82, {SP_WAIT_DISK, NUMBER}},
    {"fdatasync",         75,   83, {SP_WAIT_DISK, NUMBER}},
    {"sync_file_range",  277,   84, {SP_WAIT_DISK, NUMBER}},
    {"syncfs",           306,  267, {SP_WAIT_DISK, NUMBER}},
    {"sync",             162,   81, {SP_WAIT_DISK, NO_OBJECT}},
    {"msync",             26,  227, {SP_WAIT_DISK, NO_OBJECT}},
    {"accept",            43,  202, {SP_WAIT_NETWORK, NUMBER}},
    {"accept4",          288,  242, {SP_WAIT_NETWORK, NUMBER}},
    {"connect",           42,  203, {SP_WAIT_NETWORK, NUMBER}},
    {"recvfrom",          45,  207, {SP_WAIT_NETWORK, NUMBER}},
    {"recvmsg",           47,  212, {SP_WAIT_NETWORK, NUMBER}},
    {"recvmmsg",         299,  243, {SP_WAIT_NETWORK, NUMBER}},
    {"sendto",            44,  206, {SP_WAIT_NETWORK, NUMBER}},
    {"sendmsg",           46,  211, {SP_WAIT_NETWORK, NUMBER}},
    {"sendmmsg",         307,  269, {SP_WAIT_NETWORK, NUMBER}},
    {"epoll_wait",       232, NONE, {SP_WAIT_POLL, NUMBER}},
    {"epoll_pwait",      281,   22, {SP_WAIT_POLL, NUMBER}},
    {"epoll_pwait2",     441,  441, {SP_WAIT_POLL, NUMBER}},
    {"poll",               7, NONE, {SP_WAIT_POLL, NO_OBJECT}},
    {"ppoll",            271,   73, {SP_WAIT_POLL, NO_OBJECT}},
    {"select",            23, NONE, {SP_WAIT_POLL, NO_OBJECT}},
    {"pselect6",         270,   72, {SP_WAIT_POLL, NO_OBJECT}},
    {"wait4",             61,  260, {SP_WAIT_CHILD, NO_OBJECT}},
    {"waitid",           247,   95, {SP_WAIT_CHILD, NO_OBJECT}},
    {"vfork",             58, NONE, {SP_WAIT_CHILD, NO_OBJECT}},
    {"pause",             34, NONE, {SP_WAIT_SIGNAL, NO_OBJECT}},
    {"rt_sigsuspend",    130,  133, {SP_WAIT_SIGNAL, NO_OBJECT}},
    {"rt_sigtimedwait",  128,  137, {SP_WAIT_SIGNAL, NO_OBJECT}},
};

/* Kernel functions that say more than the system call does, by how their names start. The first
 * match counts, so one with SP_WAIT_UNKNOWN is an exception to a later one. */
static const struct {
    const char *prefix;
    enum sp_wait_reason reason;
} telling_functions[] = {
    {"io_schedule", SP_WAIT_DISK},          {"folio_wait", SP_WAIT_DISK},
    {"wait_on_page", SP_WAIT_DISK},         {"jbd2_", SP_WAIT_DISK},
    {"submit_bio_wait", SP_WAIT_DISK},      {"balance_dirty_pages", SP_WAIT_DISK},
    {"blk_", SP_WAIT_DISK},                 {"xlog_", SP_WAIT_DISK},
    {"ext4_", SP_WAIT_DISK},                {"xfs_", SP_WAIT_DISK},
    {"btrfs_", SP_WAIT_DISK},               {"nfs_", SP_WAIT_DISK},
    {"pipe_", SP_WAIT_PIPE},                {"anon_pipe_", SP_WAIT_PIPE},
    {"fifo_", SP_WAIT_PIPE},
    {"sk_wait", SP_WAIT_NETWORK},           {"sk_stream_wait", SP_WAIT_NETWORK},
    {"sock_", SP_WAIT_NETWORK},             {"inet_", SP_WAIT_NETWORK},
    {"tcp_", SP_WAIT_NETWORK},              {"unix_", SP_WAIT_NETWORK},
    {"n_tty_", SP_WAIT_TERMINAL},           {"tty_", SP_WAIT_TERMINAL},
    {"futex_", SP_WAIT_LOCK},               {"__futex_", SP_WAIT_LOCK},
    {"do_nanosleep", SP_WAIT_SLEEP},        {"hrtimer_nanosleep", SP_WAIT_SLEEP},
    {"timerfd_read", SP_WAIT_SLEEP},
    {"do_sys_poll", SP_WAIT_POLL},          {"do_select", SP_WAIT_POLL},
    {"ep_poll", SP_WAIT_POLL},
    /* The helpers of wait queues and completions, which serve every kind of wait. */
    {"do_wait_intr", SP_WAIT_UNKNOWN},      {"do_wait_for", SP_WAIT_UNKNOWN},
    {"do_wait", SP_WAIT_CHILD},             {"wait_for_vfork", SP_WAIT_CHILD},
    /* wait_for_vfork_done is often inlined in kernel_clone, whose other waits are in copy_process. */
    {"copy_process", SP_WAIT_OTHER},        {"kernel_clone", SP_WAIT_CHILD},
    {"sigsuspend", SP_WAIT_SIGNAL},         {"do_sigtimedwait", SP_WAIT_SIGNAL},
    {"signalfd_", SP_WAIT_SIGNAL},
    {"do_signal_stop", SP_WAIT_STOPPED},    {"ptrace_stop", SP_WAIT_STOPPED},
    {"__refrigerator", SP_WAIT_STOPPED},    {"do_freezer_trap", SP_WAIT_STOPPED},
    {"handle_mm_fault", SP_WAIT_MEMORY},    {"do_user_addr_fault", SP_WAIT_MEMORY},
    {"do_page_fault", SP_WAIT_MEMORY},      {"try_to_free", SP_WAIT_MEMORY},
    {"vm_mmap_pgoff", SP_WAIT_MEMORY},      {"__vm_munmap", SP_WAIT_MEMORY},
    {"do_mprotect", SP_WAIT_MEMORY},        {"do_madvise", SP_WAIT_MEMORY},
};
/* clang-format on */

struct sp_call_registers sp_call_registers_of(enum sp_arch arch,
                                              const struct sp_sample_record *sample)
{
    struct sp_call_registers registers = {.arch = arch};
    if (!sp_arch_name(arch) || sample->flags & SP_SAMPLE_32_BIT)
        return registers;
    unsigned number = sp_arch_call_number(arch), argument = sp_arch_call_argument(arch);
    registers.has_number = sample->register_mask >> number & 1;
    registers.has_argument = sample->register_mask >> argument & 1;
    if (registers.has_number)
        registers.number = sample->registers[number];
    if (registers.has_argument)
        registers.argument = sample->registers[argument];
    return registers;
}

static struct wait_kind kind_by_number(const struct sp_call_registers *registers)
{
    for (size_t i = 0; registers->has_number && i < SP_COUNT_OF(system_calls); i++) {
        const struct system_call *call = &system_calls[i];
        int number = registers->arch == SP_ARCH_AARCH64 ? call->aarch64 : call->x86_64;
        if (number != NONE && (uint64_t)number == registers->number)
            return call->kind;
    }
    return (struct wait_kind){SP_WAIT_UNKNOWN, NO_OBJECT};
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The entry of a system call often ends in a jump, so the function behind it counts too. That of a
 * call without arguments has several names, and the kernel may give any. */
static const struct system_call *system_call_of(const char *function)
{
    static const char *const prefixes[] = {"__x64_sys_", "__ia32_sys_", "__arm64_sys_", "__se_sys_",
                                           "__do_sys_",  "__sys_",      "ksys_",        "do_"};
    for (size_t i = 0; i < SP_COUNT_OF(prefixes); i++) {
        if (!starts_with(function, prefixes[i]))
            continue;
        const char *name = function + strlen(prefixes[i]);
        size_t length = strcspn(name, "."); /* without a suffix such as .isra.0 */
        for (size_t call = 0; call < SP_COUNT_OF(system_calls); call++) {
            const char *known = system_calls[call].name;
            if (strlen(known) == length && strncmp(known, name, length) == 0)
                return &system_calls[call];
        }
    }
    return NULL;
}

static enum sp_wait_reason reason_of(const char *function)
{
    for (size_t i = 0; i < SP_COUNT_OF(telling_functions); i++) {
        if (starts_with(function, telling_functions[i].prefix))
            return telling_functions[i].reason;
    }
    return SP_WAIT_UNKNOWN;
}

/* Whether a wait for this reason, inside that call, is for the call's first argument. A page fault
 * inside it is not. */
static bool is_for_argument(enum sp_wait_reason reason, const struct system_call *call)
{
    if (call->kind.reason == SP_WAIT_IO)
        return reason != SP_WAIT_MEMORY && reason != SP_WAIT_STOPPED;
    return reason == call->kind.reason;
}

/* The innermost frame that gives a reason decides. */
static struct sp_error *kind_by_frames(struct sp_kernel_frames *kernel, const uint64_t *addresses,
                                       size_t depth, struct wait_kind *kind)
{
    *kind = (struct wait_kind){SP_WAIT_UNKNOWN, NO_OBJECT};
    bool has_names = false;
    for (size_t i = 0; i < depth; i++) {
        const char *function;
        SP_TRY(sp_kernel_symbol_name(kernel, addresses[i], &function));
        if (!function)
            continue;
        has_names = true;
        if (kind->reason == SP_WAIT_UNKNOWN)
            kind->reason = reason_of(function);
        /* A wait that a signal has interrupted goes on here, with its registers as they were. */
        if (starts_with(function, "futex_wait_restart"))
            function = "do_futex";
        const struct system_call *call = system_call_of(function);
        if (!call)
            continue;
        if (kind->reason == SP_WAIT_UNKNOWN)
            kind->reason = call->kind.reason;
        if (is_for_argument(kind->reason, call))
            kind->object = call->kind.object;
        return NULL;
    }
    if (has_names && kind->reason == SP_WAIT_UNKNOWN)
        kind->reason = SP_WAIT_OTHER;
    return NULL;
}

static struct sp_error *kind_of_stack(struct sp_wait_causes *causes,
                                      struct sp_kernel_frames *kernel, uint32_t stack_id,
                                      const uint64_t *addresses, size_t depth,
                                      struct wait_kind *kind)
{
    static_assert(sizeof *kind == sizeof(uint64_t), "a kind is kept as a map's value");
    const struct sp_map_entry *known = sp_map_find(&causes->by_stack, stack_id);
    if (known) {
        memcpy(kind, &known->value, sizeof *kind);
        return NULL;
    }
    SP_TRY(kind_by_frames(kernel, addresses, depth, kind));
    uint64_t value;
    memcpy(&value, kind, sizeof value);
    return sp_map_set(&causes->by_stack, stack_id, value);
}

struct sp_error *sp_wait_cause_find(struct sp_wait_causes *causes, struct sp_kernel_frames *kernel,
                                    uint32_t stack_id, const uint64_t *kernel_addresses,
                                    size_t kernel_depth, const struct sp_call_registers *registers,
                                    struct sp_wait_cause *cause)
{
    struct wait_kind kind;
    if (kernel_depth)
        SP_TRY(kind_of_stack(causes, kernel, stack_id, kernel_addresses, kernel_depth, &kind));
    else
        kind = kind_by_number(registers);
    *cause = (struct sp_wait_cause){kind.reason, SP_NULL};
    if (kind.object == ADDRESS && registers->has_argument)
        cause->object = (int64_t)(registers->argument & ((UINT64_C(1) << ADDRESS_BITS) - 1));
    else if (kind.object == NUMBER && registers->has_argument)
        cause->object = (int64_t)(registers->argument & UINT32_MAX);
    return NULL;
}
