/* Prints its pid, and then the number of each signal that it gets, until its input ends. With an
 * argument it first moves to a process group of its own. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void tell(int number)
{
    const char line[] = {(char)('0' + number / 10), (char)('0' + number % 10), '\n'};
    if (write(STDOUT_FILENO, line, sizeof line) != sizeof line)
        _exit(1);
}

int main(int argc, char **argv)
{
    (void)argv;
    const int numbers[] = {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGALRM, SIGRTMAX};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        signal(numbers[i], tell);
    if (argc > 1)
        setpgid(0, 0);
    printf("%d\n", getpid());
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}
