#include "recorder/target/launch.h"

#include <errno.h>
#include <limits.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "formats/base/clock.h"
#include "formats/base/file.h"
#include "formats/base/vector.h"

void sp_inheritance_save(struct sp_inheritance *inheritance)
{
    sigprocmask(SIG_SETMASK, NULL, &inheritance->blocked_signals);
    sigaction(SIGCHLD, NULL, &inheritance->child_action);
}

/* What comes through the gate is its own size, and then the environment's strings. */
static struct sp_error *send_environment(int gate_fd, char *const *environment)
{
    size_t size = 0;
    SP_AUTO_BUFFER struct sp_buffer message = {0};
    sp_buffer_append(&message, &size, sizeof size);
    for (char *const *entry = environment; *entry; entry++)
        sp_buffer_append(&message, *entry, strlen(*entry) + 1);
    SP_TRY(sp_buffer_check(&message));
    memcpy(message.data, &message.size, sizeof size);
    SP_TRY(sp_write_all(gate_fd, message.data, message.size, "the command's environment"));
    shutdown(gate_fd, SHUT_WR);
    return NULL;
}

/* NULL if the recording has failed, or sp-rec is dead. Nothing is freed, as an exec follows. */
static char **receive_environment(int gate_fd)
{
    struct sp_buffer message = {0};
    if (sp_read_rest(gate_fd, SSIZE_MAX, &message, "") || message.size < sizeof message.size ||
        memcmp(message.data, &message.size, sizeof message.size) != 0)
        return NULL;
    SP_VECTOR(char *) entries = {0};
    char *end = (char *)message.data + message.size;
    for (char *entry = (char *)message.data + sizeof message.size; entry < end;
         entry += strlen(entry) + 1)
        if (sp_vector_push(&entries, entry))
            return NULL;
    return sp_vector_push(&entries, NULL) ? NULL : entries.items;
}

static _Noreturn void run_child(int gate_fd, char *const *command,
                                const struct sp_inheritance *inheritance)
{
    char **environment = receive_environment(gate_fd);
    if (!environment)
        _exit(SP_EXIT_OWN_FAILURE);
    sigaction(SIGCHLD, &inheritance->child_action, NULL);
    sigprocmask(SIG_SETMASK, &inheritance->blocked_signals, NULL);
    execvpe(command[0], command, environment);
    int errnum = errno;
    send(gate_fd, &errnum, sizeof errnum, MSG_NOSIGNAL);
    _exit(errnum == ENOENT ? SP_EXIT_NOT_FOUND : SP_EXIT_CANNOT_RUN);
}

struct sp_error *sp_command_fork(char *const *command, const struct sp_inheritance *inheritance,
                                 struct sp_child *child)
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
        run_child(child_end, command, inheritance);
    }
    *child = (struct sp_child){.pid = pid, .is_held = true, .gate_fd = SP_TAKE_FD(our_end)};
    return NULL;
}

static uint64_t timeval_ns(struct timeval time)
{
    return (uint64_t)time.tv_sec * SP_NS_PER_SECOND + (uint64_t)time.tv_usec * 1000;
}

bool sp_command_reap(pid_t pid, struct sp_command_end *end)
{
    int status;
    struct rusage usage;
    if (wait4(pid, &status, WNOHANG, &usage) != pid)
        return false;
    *end = (struct sp_command_end){
        .exit_status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status),
        .cpu_time_ns = timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime),
    };
    return true;
}

struct sp_error *sp_child_release(struct sp_child *child, const char *name,
                                  char *const *environment)
{
    SP_AUTO_CLOSE int gate_fd = child->gate_fd;
    child->is_held = false;
    int errnum = EPIPE;
    TEMP_FAILURE_RETRY(recv(child->supervisor_fd, &errnum, sizeof errnum, 0));
    if (errnum)
        return sp_error_os(errnum, "cannot start %s", name);
    SP_TRY(send_environment(gate_fd, environment));
    if (TEMP_FAILURE_RETRY(read(gate_fd, &errnum, sizeof errnum)) == sizeof errnum)
        return sp_error_os(errnum, "cannot run %s", name);
    child->is_running = true;
    return NULL;
}

void sp_child_check(struct sp_child *child)
{
    if (child->is_running &&
        recv(child->supervisor_fd, &child->end, sizeof child->end, MSG_DONTWAIT) >= 0)
        child->is_running = false;
}

void sp_child_abandon(struct sp_child *child)
{
    if (!child->is_held)
        return;
    child->is_held = false;
    close(child->gate_fd);
}
