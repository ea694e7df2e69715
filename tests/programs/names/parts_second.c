#include "../names/parts.h"

int (*volatile second_pointer)(int) = from_header;

KEEP static int namesake(int x)
{
    return sink = x * 5 + 2;
}

KEEP int second_file(int x)
{
    return namesake(x) + from_header(x) + second_pointer(x);
}
