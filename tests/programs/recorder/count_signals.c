/* Prints its pid, and then the number of each signal that it gets, or its value, until its input
 * ends. With an argument it first moves to a process group of its own. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void tell(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (info->si_code == SI_QUEUE)
        number = info->si_value.sival_int;
    const char line[] = {(char)('0' + number / 10), (char)('0' + number % 10), '\n'};
    if (write(STDOUT_FILENO, line, sizeof line) != sizeof line)
        _exit(1);
}

int main(int argc, char **argv)
{
    (void)argv;
    const int numbers[] = {SIGHUP,  SIGINT,  SIGTERM, SIGUSR1, SIGALRM,  SIGXCPU,
                           SIGXFSZ, SIGPIPE, SIGSEGV, SIGCHLD, SIGRTMIN, SIGRTMAX};
    struct sigaction action = {.sa_sigaction = tell, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        sigaction(numbers[i], &action, NULL);
    if (argc > 1)
        setpgid(0, 0);
    printf("%d\n", getpid());
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}
