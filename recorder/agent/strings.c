/* The agent's private copies. It runs before libc and the sanitizers are ready, and a sanitizer's
 * memcpy would object to the red zones in a stack. */
#include "recorder/agent/machine.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
void *memcpy(void *restrict to, const void *restrict from, size_t size)
{
    sp_copy_bytes(to, from, size);
    return to;
}

void *memset(void *to, int byte, size_t size)
{
    for (char *out = to; size--; out++)
        *out = (char)byte;
    return to;
}

size_t strnlen(const char *text, size_t limit)
{
    size_t length = 0;
    while (length < limit && text[length])
        length++;
    return length;
}

size_t strlen(const char *text)
{
    return strnlen(text, SIZE_MAX);
}

int strncmp(const char *a, const char *b, size_t limit)
{
    for (; limit && *a && *a == *b; limit--)
        a++, b++;
    return limit ? (unsigned char)*a - (unsigned char)*b : 0;
}

int strcmp(const char *a, const char *b)
{
    return strncmp(a, b, SIZE_MAX);
}

char *strchrnul(const char *text, int wanted)
{
    while (*text && *text != (char)wanted)
        text++;
    return (char *)text;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
