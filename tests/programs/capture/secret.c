/* Holds its argument, reversed, on the stack and in a register while it works. The copy ends with
 * three characters that spell an address in the program, where that is not position independent. */
#include <stdint.h>
#include <string.h>

#include "../agent/burn.h"

__asm__(".pushsection .text\n.fill 0x8000, 1, 0\n.popsection");

__attribute__((noinline)) static void leaf(uint64_t word)
{
    for (unsigned long i = 0; i < 2000000; i++)
        __asm__ volatile("" : "+r"(word));
}

int main(int argc, char **argv)
{
    _Alignas(8) char copy[64] = {0};
    size_t length = strlen(argv[argc - 1]);
    for (size_t i = 0; i < length; i++)
        copy[i] = argv[argc - 1][length - 1 - i];
    uint64_t word;
    memcpy(&word, copy, sizeof word);
    while (ticked_ns() < 125000000) {
        leaf(word);
        __asm__ volatile("" ::"r"(copy) : "memory");
    }
    return 0;
}
