#include "recorder/target/launch.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "formats/base/clock.h"

void sp_inheritance_save(struct sp_inheritance *inheritance)
{
    sigprocmask(SIG_SETMASK, NULL, &inheritance->blocked_signals);
    sigaction(SIGCHLD, NULL, &inheritance->child_action);
    getrlimit(RLIMIT_NOFILE, &inheritance->descriptors);
}

/* The gate opens with a byte. If it only closes, sp-rec has failed or is dead. */
static _Noreturn void run_child(int gate_fd, char *const *command, char *const *environment,
                                const struct sp_inheritance *inheritance)
{
    char go;
    if (TEMP_FAILURE_RETRY(read(gate_fd, &go, 1)) != 1)
        _exit(SP_EXIT_OWN_FAILURE);
    setrlimit(RLIMIT_NOFILE, &inheritance->descriptors);
    sigaction(SIGCHLD, &inheritance->child_action, NULL);
    sigprocmask(SIG_SETMASK, &inheritance->blocked_signals, NULL);
    execvpe(command[0], command, environment);
    int errnum = errno;
    send(gate_fd, &errnum, sizeof errnum, MSG_NOSIGNAL);
    _exit(errnum == ENOENT ? SP_EXIT_NOT_FOUND : SP_EXIT_CANNOT_RUN);
}

struct sp_error *sp_child_fork(char *const *command, char *const *environment,
                               const struct sp_inheritance *inheritance, struct sp_child *child)
{
    int gate[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate))
        return sp_error_os(errno, "cannot start %s: socketpair", command[0]);
    SP_AUTO_CLOSE int our_end = gate[0], child_end = gate[1];
    pid_t pid = fork();
    if (pid < 0)
        return sp_error_os(errno, "cannot start %s: fork", command[0]);
    if (!pid) {
        close(our_end);
        run_child(child_end, command, environment, inheritance);
    }
    *child = (struct sp_child){.pid = pid, .is_held = true, .gate_fd = SP_TAKE_FD(our_end)};
    return NULL;
}

static uint64_t timeval_ns(struct timeval time)
{
    return (uint64_t)time.tv_sec * SP_NS_PER_SECOND + (uint64_t)time.tv_usec * 1000;
}

static void reap(struct sp_child *child, int flags)
{
    int status;
    struct rusage usage = {0};
    pid_t pid = TEMP_FAILURE_RETRY(wait4(child->pid, &status, flags, &usage));
    child->cpu_time_ns = timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
    if (pid < 0)
        child->exit_status = SP_EXIT_OWN_FAILURE;
    else if (pid > 0)
        child->exit_status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    child->is_running = !pid;
}

struct sp_error *sp_child_release(struct sp_child *child, const char *name)
{
    SP_AUTO_CLOSE int gate_fd = child->gate_fd;
    child->is_held = false;
    child->is_running = true;
    int errnum;
    send(gate_fd, "", 1, MSG_NOSIGNAL);
    if (TEMP_FAILURE_RETRY(read(gate_fd, &errnum, sizeof errnum)) != sizeof errnum)
        return NULL;
    reap(child, 0);
    return sp_error_os(errnum, "cannot run %s", name);
}

void sp_child_check(struct sp_child *child)
{
    if (child->is_running)
        reap(child, WNOHANG);
}

void sp_child_abandon(struct sp_child *child)
{
    if (!child->is_held)
        return;
    child->is_held = false;
    close(child->gate_fd);
    reap(child, 0);
}
