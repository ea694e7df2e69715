#include "recorder/target/pause.h"

#ifdef __x86_64__

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "recorder/target/proc.h"

/* The kernel's own results for a call that a signal has ended. */
enum {
    FIRST_RESTART_RESULT = 512,
    RESTART_UNLESS_HANDLED = 514,
    LAST_RESTART_RESULT = 516,
};

void sp_pause_end(const struct sp_pause *pause)
{
    ptrace(PTRACE_DETACH, pause->tid, NULL, (long)pause->signal);
}

static bool stop(struct sp_pause *pause)
{
    /* Without a stop at its exit, a main thread would keep us waiting until all others end. */
    if (ptrace(PTRACE_SEIZE, pause->tid, NULL, PTRACE_O_TRACEEXIT) != 0) {
        pause->is_refused = errno == EPERM;
        return false;
    }
    ptrace(PTRACE_INTERRUPT, pause->tid, NULL, NULL);
    /* This process has no children. A thread that calls exec reports under its process's ID. */
    int status;
    pid_t tid = TEMP_FAILURE_RETRY(waitpid(-1, &status, __WALL));
    if (tid < 0 || !WIFSTOPPED(status))
        return false;
    pause->tid = (uint32_t)tid;
    bool is_tracers_stop = status >> 16 != 0;
    pause->signal = is_tracers_stop ? 0 : WSTOPSIG(status);
    return true;
}

/* Returns whether the thread was blocking in a system call, which then starts again. */
static bool restart_call(const struct sp_pause *pause, struct user_regs_struct *registers)
{
    if ((long)registers->orig_rax < 0)
        return false;
    long error = -(long)registers->rax;
    /* close has released its descriptor, whatever it returns. */
    if (error == EINTR && registers->orig_rax != SYS_close) {
        registers->rax = -(unsigned long)RESTART_UNLESS_HANDLED;
        ptrace(PTRACE_SETREGS, pause->tid, NULL, registers);
    }
    return error == EINTR || (error >= FIRST_RESTART_RESULT && error <= LAST_RESTART_RESULT);
}

bool sp_pause_begin(struct sp_pause *pause, uint32_t pid, uint32_t tid,
                    struct sp_sample_record *sample)
{
    *pause = (struct sp_pause){.tid = tid};
    struct sp_task_status status;
    if (!sp_proc_task_status(pid, tid, &status) || status.state != 'R' || !stop(pause))
        return false;
    struct user_regs_struct now;
    if (ptrace(PTRACE_GETREGS, pause->tid, NULL, &now) != 0 || restart_call(pause, &now) ||
        pause->tid != tid) {
        sp_pause_end(pause);
        return false;
    }
    pause->ends_call = (long)now.orig_rax >= 0;
    const uint64_t in_dwarf_order[] = {now.rax, now.rdx, now.rcx, now.rbx, now.rsi, now.rdi,
                                       now.rbp, now.rsp, now.r8,  now.r9,  now.r10, now.r11,
                                       now.r12, now.r13, now.r14, now.r15, now.rip};
    memcpy(sample->registers, in_dwarf_order, sizeof in_dwarf_order);
    sample->register_mask = (UINT64_C(1) << SP_COUNT_OF(in_dwarf_order)) - 1;
    sample->ip = now.rip;
    return true;
}

#endif
