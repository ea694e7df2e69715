#include "recorder/session/signals.h"

#include <errno.h>

static const int always_taken[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                   SIGUSR2, SIGTSTP, SIGCONT, SIGCHLD};

static sigset_t taken_signals(bool has_command)
{
    sigset_t set;
    sigemptyset(&set);
    /* A crash of our own still ends us: the kernel unblocks its signal. */
    if (has_command)
        sigfillset(&set);
    for (size_t i = 0; i < SP_COUNT_OF(always_taken); i++)
        sigaddset(&set, always_taken[i]);
    /* The shell must see the job stop when the command wants the terminal. */
    sigdelset(&set, SIGTTIN);
    sigdelset(&set, SIGTTOU);
    return set;
}

struct sp_error *sp_signals_take(bool has_command, int *fd)
{
    sigset_t set = taken_signals(has_command);
    *fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (*fd < 0)
        return sp_error_os(errno, "signalfd");
    /* These then only make a write fail. */
    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, the command's status would be lost */
    return NULL;
}

bool sp_signal_read(int fd, struct signalfd_siginfo *info)
{
    return read(fd, info, sizeof *info) == sizeof *info;
}

bool sp_signal_is_own(const struct signalfd_siginfo *info)
{
    if (info->ssi_signo == SIGCHLD || info->ssi_signo == SIGXCPU)
        return info->ssi_code > 0;
    return (pid_t)info->ssi_pid == getpid();
}

void sp_signals_release_faults(void)
{
    static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, SIGXCPU};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < SP_COUNT_OF(faults); i++)
        sigaddset(&set, faults[i]);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

bool sp_signal_is_pending(int number)
{
    sigset_t pending;
    return !sigpending(&pending) && sigismember(&pending, number);
}

static bool is_ignored(int number)
{
    struct sigaction action;
    return !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN;
}

bool sp_signal_asks_to_stop(const struct signalfd_siginfo *info)
{
    int number = (int)info->ssi_signo;
    if (number != SIGHUP && number != SIGINT && number != SIGQUIT && number != SIGTERM)
        return false;
    if (!is_ignored(number))
        return true;
    /* As under nohup. But a script's background jobs ignore SIGINT, and its `kill` is meant. */
    bool is_from_terminal = info->ssi_code == SI_KERNEL;
    return !is_from_terminal && number != SIGHUP;
}

void sp_signal_take_default_action(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
}
