#include "recorder/cli/witness.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "formats/base/clock.h"
#include "recorder/session/signals.h"

/* A witness sends a byte for each signal, its number, and answers a question with NOTHING_MORE. */
enum {
    NOTHING_MORE = 0,
    TIMEOUT_MS = 5000, /* a debugger or a freezer may hold it */
};

#define WITNESS_NAME "signal-witness"

/* Overwrites sp-rec's own words, so that only the command's are left. */
static void change_name(char *const *command)
{
    char *words = program_invocation_name;
    size_t size = (size_t)(command[0] - words);
    memset(words, 0, size);
    strncpy(words, WITNESS_NAME, size - 1);
    prctl(PR_SET_NAME, WITNESS_NAME);
    /* killall and pidof also go by /proc/PID/exe, which this closes to all but root. */
    prctl(PR_SET_DUMPABLE, 0);
}

static void send_byte(int fd, uint8_t byte)
{
    send(fd, &byte, 1, MSG_NOSIGNAL);
}

/* It ends when the supervisor does. */
static _Noreturn void run_witness(int fd)
{
    int signal_fd;
    if (sp_signals_take(true, &signal_fd))
        _exit(1);
    for (;;) {
        struct pollfd fds[] = {{.fd = fd, .events = POLLIN}, {.fd = signal_fd, .events = POLLIN}};
        poll(fds, SP_COUNT_OF(fds), -1);
        struct signalfd_siginfo info;
        while (sp_signal_read(signal_fd, &info))
            if (info.ssi_signo != SIGCONT || (pid_t)info.ssi_pid != getppid())
                send_byte(fd, (uint8_t)info.ssi_signo);
        if (!fds[0].revents)
            continue;
        uint8_t question;
        if (read(fd, &question, 1) != 1)
            _exit(0);
        send_byte(fd, NOTHING_MORE);
    }
}

struct sp_error *sp_witness_start(struct sp_witness *witness, char *const *command,
                                  bool in_own_group)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return sp_error_os(errno, "socketpair");
    SP_AUTO_CLOSE int our_end = ends[0], its_end = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return sp_error_os(errno, "fork");
    if (!pid) {
        close(our_end);
        change_name(command);
        run_witness(its_end);
    }
    if (in_own_group)
        setpgid(pid, pid);
    *witness = (struct sp_witness){.pid = pid, .fd = SP_TAKE_FD(our_end)};
    return NULL;
}

/* Reads until it has no more to tell, or is silent for `timeout_ms`. */
static void hear(struct sp_witness *witness, int timeout_ms)
{
    struct pollfd readable = {.fd = witness->fd, .events = POLLIN};
    while (witness->pid && poll(&readable, 1, timeout_ms) > 0) {
        uint8_t number;
        if (read(witness->fd, &number, 1) != 1) {
            sp_witness_stop(witness);
            return;
        }
        if (number == NOTHING_MORE)
            return;
        witness->seen_ns[number] = sp_clock_ns(CLOCK_MONOTONIC);
        witness->unmatched[number]++;
    }
}

void sp_witness_listen(struct sp_witness *witness)
{
    hear(witness, 0);
}

void sp_witness_question(struct sp_witness *witness)
{
    if (!witness->pid)
        return;
    siginfo_t stop = {0};
    waitid(P_PID, (id_t)witness->pid, &stop, WSTOPPED | WNOHANG);
    if (stop.si_pid)
        kill(witness->pid, SIGCONT);
    send_byte(witness->fd, 0);
    hear(witness, TIMEOUT_MS);
}

void sp_witness_stop(struct sp_witness *witness)
{
    if (!witness->pid)
        return;
    kill(witness->pid, SIGKILL);
    waitpid(witness->pid, NULL, 0);
    close(witness->fd);
    witness->pid = 0;
}
