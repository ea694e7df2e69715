#include "recorder/library/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "formats/base/text.h"
#include "recorder/agent/calls.h"

enum {
    STACK_SIZE = 16384,
    LONGEST_REPORT = 4096,
    /* The keeper's descriptors. sp-rec inherits the last two. */
    LINK_FD = STDIN_FILENO,
    GREETING_FD = STDOUT_FILENO,
    REPORT_FD = STDERR_FILENO,
};

/* clone, by the name that ThreadSanitizer does not take for a fork. */
int __clone(int (*function)(void *), void *stack, int flags, void *argument, ...);

struct sp_keeper {
    const char *const *arguments, *const *environment;
    pid_t pid;
    int link[2]; /* the program's end, and the keeper's */
    ino_t link_inode;

    /* The keeper writes these. */
    struct sp_greeting greeting;
    int launch_errnum;
    int status;                  /* sp-rec's */
    char report[LONGEST_REPORT]; /* the end of its standard error */

    _Alignas(16) char stack[STACK_SIZE], launch_stack[STACK_SIZE];
};

/* From here to `keep`, the code runs in the keeper, with all signals blocked. Its thread-local
 * storage is that of a thread which may end, so it makes only raw system calls. */

static void close_descriptors_from(int first)
{
    if (sp_syscall(close_range, first, ~0U) == 0)
        return;
    struct rlimit limit = {0};
    sp_syscall(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
    for (rlim_t fd = first; fd < limit.rlim_cur; fd++)
        sp_syscall(close, fd);
}

/* A copy of one of the program's descriptors would keep a pipe open, or a lock held. Returns the
 * end from which the greeting is read, or -errno. */
static long arrange_descriptors(const struct sp_keeper *self)
{
    if (self->link[1] != LINK_FD)
        sp_syscall(dup3, self->link[1], LINK_FD, O_CLOEXEC);
    close_descriptors_from(LINK_FD + 1);
    /* New descriptors get the lowest free numbers, so the pipe's two ends must move. */
    int ends[2] = {-1, -1};
    long result = sp_syscall(pipe2, ends, 0);
    if (result < 0)
        return result;
    long reading_end = sp_syscall(fcntl, ends[0], F_DUPFD_CLOEXEC, REPORT_FD + 1);
    sp_syscall(dup3, ends[1], GREETING_FD, 0);
    sp_syscall(close, REPORT_FD);
    /* Nobody reads this until sp-rec has ended, so a pipe could fill up. */
    result = sp_syscall(memfd_create, "sp-rec", 0);
    return result < 0 ? result : reading_end;
}

static int become_sp_rec(void *argument)
{
    struct sp_keeper *self = argument;
    self->launch_errnum =
        (int)-sp_syscall(execve, self->arguments[0], self->arguments, self->environment);
    return 1;
}

static void read_report(struct sp_keeper *self)
{
    long room = sizeof self->report - 1;
    long size = sp_syscall(lseek, REPORT_FD, 0, SEEK_END);
    sp_syscall(pread64, REPORT_FD, self->report, room, size > room ? size - room : 0);
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define ALLOW_IF(value) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), ALLOW
#define REFUSE_UNLESS(value) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0), REFUSE

/* A program that drops its privileges can still write the keeper's stack, and so could act with the
 * keeper's. This leaves the keeper only the calls that it has yet to make. */
static void confine(pid_t sp_rec)
{
    struct sock_filter rules[] = {
        LOAD(arch),
        REFUSE_UNLESS(SP_HOST_AUDIT_ARCH),
        LOAD(nr),
        ALLOW_IF(SYS_read),
        ALLOW_IF(SYS_write),
        ALLOW_IF(SYS_shutdown),
        ALLOW_IF(SYS_wait4),
        ALLOW_IF(SYS_lseek),
        ALLOW_IF(SYS_pread64),
        ALLOW_IF(SYS_exit),
        REFUSE_UNLESS(SYS_kill),
        LOAD(args[0]),
        REFUSE_UNLESS((uint32_t)sp_rec),
        ALLOW,
    };
    const struct sock_fprog filter = {SP_COUNT_OF(rules), rules};
    sp_syscall(prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    sp_syscall(prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

static int keep(void *argument)
{
    struct sp_keeper *self = argument;
    /* Ctrl-C is the program's to handle. */
    sp_syscall(setsid);
    sp_syscall(prctl, PR_SET_NAME, "spoolprof-keep");
    /* If the program ignores SIGCHLD, sp-rec's status would be lost. */
    static const uint64_t default_action[4] = {0};
    sp_syscall(rt_sigaction, SIGCHLD, default_action, NULL, sizeof(uint64_t));

    long greeting_fd = arrange_descriptors(self);
    if (greeting_fd < 0) {
        self->launch_errnum = (int)-greeting_fd;
        return 0;
    }
    /* This sets errno if it fails, but the thread that owns that is still waiting for us. */
    pid_t sp_rec = __clone(become_sp_rec, self->launch_stack + STACK_SIZE,
                           CLONE_VM | CLONE_VFORK | SIGCHLD, self);
    if (sp_rec < 0) {
        self->launch_errnum = errno;
        return 0;
    }
    sp_syscall(close, GREETING_FD);
    confine(sp_rec);

    char byte = 0;
    if (sp_syscall(read, greeting_fd, &self->greeting, sizeof self->greeting) ==
        sizeof self->greeting) {
        sp_syscall(write, LINK_FD, &byte, 1);
        /* Nothing comes but the end: at a stop, an exec, or the program's death. */
        sp_syscall(read, LINK_FD, &byte, 1);
    }
    sp_syscall(shutdown, LINK_FD, SHUT_RDWR);
    sp_syscall(kill, sp_rec, SIGTERM);
    sp_syscall(wait4, sp_rec, &self->status, 0, NULL);
    read_report(self);
    return 0;
}

/* The error is the last line that sp-rec wrote. */
static struct sp_error *judge_end(struct sp_keeper *self)
{
    if (self->launch_errnum)
        return sp_error_os(self->launch_errnum, "cannot run %s", self->arguments[0]);
    if (WIFSIGNALED(self->status))
        return sp_error_new("the recording was killed by signal %d, so the spool is cut short",
                            WTERMSIG(self->status));
    if (WEXITSTATUS(self->status) == 0)
        return NULL;
    if (sp_ends_with(self->report, "\n"))
        self->report[strlen(self->report) - 1] = '\0';
    const char *newline = strrchr(self->report, '\n');
    if (!*self->report)
        return sp_error_new("sp-rec ended with status %d", WEXITSTATUS(self->status));
    return sp_error_new("%s", newline ? newline + 1 : self->report);
}

/* 0 if it is no socket. */
static ino_t socket_inode(int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISSOCK(status.st_mode))
        return 0;
    return status.st_ino;
}

struct sp_error *sp_keeper_stop(struct sp_keeper *keeper)
{
    /* After a closefrom, the number may be that of one of the program's own files. */
    bool has_link = socket_inode(keeper->link[0]) == keeper->link_inode;
    if (has_link) {
        /* Unlike close, this is not held up by the copies that the program's children have. */
        shutdown(keeper->link[0], SHUT_RDWR);
        close(keeper->link[0]);
    }
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(keeper->pid, &status, __WCLONE));
    if (WIFSIGNALED(status))
        keeper->status = status;
    struct sp_error *error = judge_end(keeper);
    munmap(keeper, sizeof *keeper);
    if (!error && !has_link)
        return sp_error_new("the recording ended early, when the program closed its descriptor");
    return error;
}

static struct sp_error *clone_keeper(struct sp_keeper *self)
{
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, self->link) != 0)
        return sp_error_os(errno, "cannot start the recording: socketpair");
    self->link_inode = socket_inode(self->link[0]);
    /* None of the program's handlers may run in the keeper. */
    const uint64_t all = UINT64_MAX;
    uint64_t earlier = 0;
    sp_syscall(rt_sigprocmask, SIG_SETMASK, &all, &earlier, sizeof all);
    self->pid = __clone(keep, self->stack + STACK_SIZE, CLONE_VM, self);
    int errnum = errno;
    sp_syscall(rt_sigprocmask, SIG_SETMASK, &earlier, NULL, sizeof earlier);
    close(self->link[1]);
    if (self->pid > 0)
        return NULL;
    close(self->link[0]);
    return sp_error_os(errnum, "cannot start the recording: clone");
}

struct sp_error *sp_keeper_start(const char *const *arguments, const char *const *environment,
                                 struct sp_keeper **keeper, struct sp_greeting *greeting)
{
    struct sp_keeper *self =
        mmap(NULL, sizeof *self, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (self == MAP_FAILED)
        return sp_error_no_memory();
    self->arguments = arguments;
    self->environment = environment;
    struct sp_error *error = clone_keeper(self);
    if (error) {
        munmap(self, sizeof *self);
        return error;
    }
    char byte;
    if (TEMP_FAILURE_RETRY(read(self->link[0], &byte, 1)) != 1 ||
        strncmp(self->greeting.version, SP_VERSION, sizeof self->greeting.version) != 0)
        return sp_error_first(sp_keeper_stop(self),
                              sp_error_new("%s did not start to record: it must be of version "
                                           "%s, and not be given --help or --version",
                                           arguments[0], SP_VERSION));
    *keeper = self;
    *greeting = self->greeting;
    return NULL;
}
