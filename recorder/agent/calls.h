/* The agent's system calls. A program's seccomp filter may kill it for a call that the program
 * itself never makes. So every call of the agent's is listed here, each new filter is tried on the
 * list before it is installed, and a call that it may forbid is never made again. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>

#include "recorder/agent/machine.h"

/* Each has a name and a number. Uses of one call that filters tell apart have names of their own.
 */
#define SP_CALLS(X)                                                                                \
    X(clock_gettime, SYS_clock_gettime)                                                            \
    X(read_others_clock, SYS_clock_gettime)                                                        \
    X(close, SYS_close)                                                                            \
    X(faccessat, SYS_faccessat)                                                                    \
    X(futex, SYS_futex)                                                                            \
    X(getcpu, SYS_getcpu)                                                                          \
    X(getgid, SYS_getgid)                                                                          \
    X(getpid, SYS_getpid)                                                                          \
    X(getppid, SYS_getppid)                                                                        \
    X(getrusage, SYS_getrusage)                                                                    \
    X(gettid, SYS_gettid)                                                                          \
    X(getuid, SYS_getuid)                                                                          \
    X(madvise, SYS_madvise)                                                                        \
    X(mlock2, SYS_mlock2)                                                                          \
    X(mlockall, SYS_mlockall)                                                                      \
    X(mmap, SYS_mmap)                                                                              \
    X(mprotect, SYS_mprotect)                                                                      \
    X(protect_library, SYS_mprotect)                                                               \
    X(munlock, SYS_munlock)                                                                        \
    X(munlockall, SYS_munlockall)                                                                  \
    X(munmap, SYS_munmap)                                                                          \
    X(nanosleep, SYS_nanosleep)                                                                    \
    X(newfstatat, SYS_newfstatat)                                                                  \
    X(openat, SYS_openat)                                                                          \
    X(prctl, SYS_prctl)                                                                            \
    X(pread64, SYS_pread64)                                                                        \
    X(prlimit64, SYS_prlimit64)                                                                    \
    X(process_vm_readv, SYS_process_vm_readv)                                                      \
    X(process_vm_writev, SYS_process_vm_writev)                                                    \
    X(read, SYS_read)                                                                              \
    X(rt_sigaction, SYS_rt_sigaction)                                                              \
    X(rt_sigprocmask, SYS_rt_sigprocmask)                                                          \
    X(rt_sigreturn, SYS_rt_sigreturn)                                                              \
    X(shmat, SYS_shmat)                                                                            \
    X(shmdt, SYS_shmdt)                                                                            \
    X(sigaltstack, SYS_sigaltstack)                                                                \
    X(timer_create, SYS_timer_create)                                                              \
    X(timer_delete, SYS_timer_delete)                                                              \
    X(timer_settime, SYS_timer_settime)

enum sp_call {
#define SP_NAME_CALL(name, number) SP_CALL_##name,
    SP_CALLS(SP_NAME_CALL) SP_CALL_COUNT
};

/* Sets of calls. */
#define SP_CALL(name) (UINT64_C(1) << SP_CALL_##name)
#define SP_ALL_CALLS UINT64_MAX
/* What the agent needs to do anything, to start in a new program, and to have a timer running. */
#define SP_VITAL_CALLS (SP_CALL(clock_gettime) | SP_CALL(getpid) | SP_CALL(gettid))
#define SP_STARTING_CALLS                                                                          \
    (SP_VITAL_CALLS | SP_CALL(shmat) | SP_CALL(shmdt) | SP_CALL(mmap) | SP_CALL(mprotect))
#define SP_TIMER_CALLS (SP_VITAL_CALLS | SP_CALL(rt_sigreturn) | SP_CALL(timer_delete))

/* The calls that the filter may answer with anything but leave to go on. */
uint64_t sp_calls_forbidden_by(const struct sock_fprog *filter);

/* Holds for the whole process, from now on. Waits for the calls that other threads are making. */
void sp_forbid_calls(uint64_t calls);
uint64_t sp_forbidden_calls(void);
void sp_calls_follow_fork(void);

static inline bool sp_may_call(uint64_t calls)
{
    return !(sp_forbidden_calls() & calls);
}

/* sp_syscall(NAME, ARGUMENT...) returns -errno on failure, and -EPERM for a forbidden call. Unlike
 * libc's wrappers it leaves errno alone, is no cancellation point, and cannot be intercepted by a
 * sanitizer. In sp-rec, which shares some of the agent's files, nothing is forbidden. */
#ifdef SP_IN_AGENT
long sp_make_call(enum sp_call call, const long arguments[static 6]);
#define sp_syscall(...) SP_SYSCALL_PADDED(SP_CALL_##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SP_SYSCALL_PADDED(call, a, b, c, d, e, f, ...)                                             \
    sp_make_call(call,                                                                             \
                 (const long[]){(long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)})
#else
#define sp_syscall(...) SP_SYSCALL_PADDED(SYS_##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SP_SYSCALL_PADDED(number, a, b, c, d, e, f, ...)                                           \
    sp_system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#endif

/* Blocks every signal in this thread, and returns false if it cannot. */
bool sp_block_signals(uint64_t *earlier);
void sp_restore_signals(uint64_t earlier);

static inline bool sp_is_address(long result)
{
    return (unsigned long)result < -4096ul;
}

/* Waits for a count to reach 0, but not for long: a signal handler may have jumped out of what was
 * counted. Returns whether it did. */
bool sp_await_zero(const unsigned *count);
