#include "recorder/cli/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "recorder/cli/relay.h"
#include "recorder/session/notice.h"
#include "recorder/session/session.h"
#include "recorder/session/signals.h"
#include "recorder/target/memory.h"

enum {
    OUR_END,
    RECORDERS_END,
};

struct supervisor {
    const struct sp_rec_options *options;
    int signal_fd, command_fd, memory_fd;
    pid_t recorder, command; /* 0 unless it is running */
    enum sp_session_outcome outcome;
    int command_status;
    bool is_asked_to_stop;
    struct sp_relay relay;
};

/* Else a file of ours would get the number, and our messages would go into it. */
static void hold_standard_descriptors(void)
{
    int fd;
    while ((fd = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
        continue;
    sp_close_at_scope_end(&fd);
}

static struct sp_error *open_link(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return sp_error_os(errno, "socketpair");
    return NULL;
}

static void close_link(int *fd)
{
    sp_close_at_scope_end(fd);
    *fd = -1;
}

/* The recorder holds the command until this is done. */
static void start_relay(struct supervisor *self)
{
    SP_AUTO(sp_error_destroy)
    struct sp_error *error = sp_relay_start(&self->relay, self->command, self->options->command);
    int errnum = error ? error->errnum : 0;
    send(self->command_fd, &errnum, sizeof errnum, MSG_NOSIGNAL);
}

static void reap_command(struct supervisor *self)
{
    struct sp_command_end end;
    if (!self->command || !sp_command_reap(self->command, &end))
        return;
    self->command = 0;
    self->command_status = end.exit_status;
    send(self->command_fd, &end, sizeof end, MSG_NOSIGNAL);
    sp_relay_stop(&self->relay);
}

static void reap_recorder(struct supervisor *self)
{
    int status;
    if (!self->recorder || waitpid(self->recorder, &status, WNOHANG) != self->recorder)
        return;
    self->recorder = 0;
    self->outcome = SP_SESSION_FAILED;
    if (WIFEXITED(status))
        self->outcome = WEXITSTATUS(status);
    else
        sp_rec_notice("the recording's process was killed by signal %d, so the spool is cut short",
                      WTERMSIG(status));
    if (self->command && self->is_asked_to_stop && !self->options->quiet &&
        self->outcome != SP_SESSION_STUCK)
        sp_rec_notice("waiting for the command to end");
}

/* Stops as Ctrl-Z would have stopped us, and the recording too. Returns when the job goes on. */
static void suspend(const struct supervisor *self)
{
    if (sp_signal_is_pending(SIGCONT))
        return;
    if (self->recorder)
        kill(self->recorder, SIGSTOP);
    sp_signal_take_default_action(SIGTSTP);
    if (self->recorder)
        kill(self->recorder, SIGCONT);
    /* The kernel does not stop a job that has no shell to continue it. */
    if (!sp_signal_is_pending(SIGCONT))
        sp_relay_undo_suspension(&self->relay);
}

static void read_signals(struct supervisor *self)
{
    struct signalfd_siginfo info;
    while (sp_signal_read(self->signal_fd, &info)) {
        if (sp_signal_asks_to_stop(&info)) {
            self->is_asked_to_stop = true;
            if (self->recorder)
                kill(self->recorder, SIGTERM);
        }
        if (!sp_signal_is_own(&info))
            sp_relay_receive(&self->relay, &info);
    }
}

static void supervise(struct supervisor *self)
{
    while (self->recorder || (self->command && self->outcome != SP_SESSION_STUCK)) {
        struct pollfd fds[2 + SP_WITNESSES] = {
            {.fd = self->signal_fd, .events = POLLIN},
            {.fd = self->memory_fd, .events = POLLIN},
        };
        int timeout_ms = sp_relay_prepare_poll(&self->relay, &fds[2]);
        poll(fds, SP_COUNT_OF(fds), timeout_ms);
        if (fds[1].revents && !sp_memory_lend(self->memory_fd))
            close_link(&self->memory_fd);
        read_signals(self);
        reap_command(self);
        reap_recorder(self);
        if (sp_relay_pass_on(&self->relay))
            suspend(self);
    }
    sp_relay_stop(&self->relay);
}

static void become_recorder(pid_t supervisor)
{
    setsid();
    sp_signals_release_faults();
    /* So that `pkill sp-rec` and `pgrep sp-rec` find one process. */
    prctl(PR_SET_NAME, "spoolprof");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != supervisor)
        _exit(SP_SESSION_FAILED);
}

/* Leaves `self->recorder` 0 in the child. Each process keeps its own end of the links. */
static struct sp_error *fork_recorder(struct supervisor *self)
{
    int command_link[2] = {-1, -1}, memory_link[2] = {-1, -1};
    struct sp_error *error = open_link(command_link);
    if (!error)
        error = open_link(memory_link);
    pid_t supervisor = getpid();
    if (!error)
        self->recorder = fork();
    if (self->recorder < 0)
        error = sp_error_os(errno, "cannot start the recording: fork");

    int own = OUR_END, other = RECORDERS_END;
    if (!error && !self->recorder) {
        become_recorder(supervisor);
        own = RECORDERS_END;
        other = OUR_END;
    }
    self->command_fd = command_link[own];
    self->memory_fd = memory_link[own];
    close_link(&command_link[other]);
    close_link(&memory_link[other]);
    return error;
}

int sp_supervise(struct sp_rec_options *options)
{
    struct supervisor self = {.options = options};
    struct sp_inheritance inheritance;
    sp_inheritance_save(&inheritance);
    hold_standard_descriptors();

    /* Opening a FIFO can wait for ever, so it comes while signals still end us. */
    struct sp_destination destination;
    struct sp_error *error = sp_destination_open(&destination, options->output, options->rotate_ns,
                                                 options->keep, options->force);
    if (!error)
        error = sp_signals_take(options->command, &self.signal_fd);
    struct sp_child child = {0};
    if (!error && options->command)
        error = sp_command_fork(options->callgrind.words ?: options->command, &inheritance, &child);
    if (!error)
        error = fork_recorder(&self);
    if (error) {
        sp_rec_report(error);
        sp_destination_free(&destination);
        return SP_EXIT_OWN_FAILURE;
    }
    if (!self.recorder) {
        close(self.signal_fd);
        sp_memory_borrow_from(self.memory_fd);
        child.supervisor_fd = self.command_fd;
        return sp_session_run(options, &destination, &child);
    }

    sp_destination_let_go(&destination);
    sp_child_abandon(&child); /* the recorder has the gate now */
    self.command = child.pid;
    if (self.command)
        start_relay(&self);
    supervise(&self);
    return self.outcome == SP_SESSION_DONE ? self.command_status : SP_EXIT_OWN_FAILURE;
}
