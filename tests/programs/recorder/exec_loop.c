/* Runs itself again and again without address randomisation, with a large environment and a small
 * one in turn. Inside execve, the old stack pointer then points among the new strings. The strings
 * are built in static memory, so that no copy of them is on the stack. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/personality.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    static char secret[40000] = "S=", count[16];
    int left = argc > 1 ? atoi(argv[1]) : 0;
    if (!left || personality(ADDR_NO_RANDOMIZE) < 0)
        return !!left;
    for (unsigned i = 2; i < (left % 2 ? sizeof secret - 1 : 2); i++)
        ((volatile char *)secret)[i] = 'Q';
    snprintf(count, sizeof count, "%d", left - 1);
    execve(argv[0], (char *[]){argv[0], count, NULL}, (char *[]){secret, NULL});
    return 1;
}
