/* Works only while it is being loaded and unloaded. NAME tells builds apart. */
#include "burn.h"

#define JOINED(a, b) a##b
#define NAMED(name, suffix) JOINED(name, suffix)

__attribute__((constructor)) static void NAMED(NAME, _loads)(void)
{
    burn(40);
}

__attribute__((destructor)) static void NAMED(NAME, _unloads)(void)
{
    burn(40);
}
