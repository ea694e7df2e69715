#include "recorder/signals.h"

#include <errno.h>
#include <sys/signalfd.h>

#include "formats/base/clock.h"

/* A signal from kill() may have gone to the whole process group, and nothing tells. Given this
 * long, a command that got it too has mostly ended, and is spared a second one. */
#define FORWARDING_DELAY_NS (200 * SP_NS_PER_MS)

static const int forwarded[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

static bool is_ignored(int number)
{
    struct sigaction action;
    return !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN;
}

struct sp_error *sp_signals_block(struct sp_signals *signals)
{
    *signals = (struct sp_signals){.forward_ns = UINT64_MAX};
    sigemptyset(&signals->to_forward);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    for (size_t i = 0; i < SP_COUNT_OF(forwarded); i++)
        sigaddset(&set, forwarded[i]);
    signals->fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (signals->fd < 0)
        return sp_error_os(errno, "signalfd");
    /* These then only make a write fail. */
    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, the command's status would be lost */
    return NULL;
}

static void receive(struct sp_signals *signals, const struct signalfd_siginfo *info,
                    const struct sp_child *child, uint64_t now_ns)
{
    int number = (int)info->ssi_signo;
    bool is_from_terminal = info->ssi_code == SI_KERNEL;
    /* As under nohup. But a script's background jobs ignore SIGINT, and its `kill -INT` is meant.
     */
    if (is_ignored(number) && (is_from_terminal || number == SIGHUP))
        return;
    signals->stop_requests += number != SIGUSR1 && number != SIGUSR2;
    /* A terminal signals the whole group, except that a hangup goes to the session's leader. */
    bool command_has_it = is_from_terminal && !(number == SIGHUP && getsid(0) == getpid());
    if (command_has_it || info->ssi_pid == (uint32_t)child->pid)
        return;
    sigaddset(&signals->to_forward, number);
    signals->forward_ns = SP_MIN(signals->forward_ns, now_ns + FORWARDING_DELAY_NS);
}

void sp_signals_handle(struct sp_signals *signals, struct sp_child *child, uint64_t now_ns)
{
    for (struct signalfd_siginfo info; read(signals->fd, &info, sizeof info) == sizeof info;)
        if (info.ssi_signo != SIGCHLD)
            receive(signals, &info, child, now_ns);
    sp_child_check(child);
    if (now_ns < signals->forward_ns)
        return;
    for (size_t i = 0; i < SP_COUNT_OF(forwarded); i++)
        if (child->is_running && sigismember(&signals->to_forward, forwarded[i]))
            kill(child->pid, forwarded[i]);
    sigemptyset(&signals->to_forward);
    signals->forward_ns = UINT64_MAX;
}
