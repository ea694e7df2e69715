#include <ctype.h>
#include <errno.h>

#include "formats/base/text.h"
#include "formats/jit/layout.h"
#include "formats/jit/symbols.h"

/* The JVM writes 0x before its numbers, and the others do not. */
static bool parse_field(const char **text, uint64_t *value)
{
    const char *start = *text + strspn(*text, " \t");
    char *end;
    if (!isxdigit((unsigned char)*start))
        return false;
    errno = 0;
    *value = strtoull(start, &end, 16);
    *text = end + strspn(end, " \t");
    return !errno && *text != end;
}

struct sp_error *sp_perf_map_parse(char *text, size_t size, sp_jit_symbols *symbols)
{
    uint64_t time_ns = 0;
    for (char *end; size && (end = memchr(text, '\n', size)); text = end + 1) {
        size -= (size_t)(end + 1 - text);
        *end = '\0';
        for (char *last = end; last > text && isspace((unsigned char)last[-1]);)
            *--last = '\0';
        struct sp_jit_symbol symbol = {.time_ns = time_ns, .name = text};
        if (sp_starts_with(text, SP_PERF_MAP_TIME_MARK))
            time_ns = strtoull(text + strlen(SP_PERF_MAP_TIME_MARK), NULL, 10);
        else if (end - text <= SP_MAX_JIT_NAME_LENGTH && parse_field(&symbol.name, &symbol.start) &&
                 parse_field(&symbol.name, &symbol.size) && sp_jit_symbol_is_sound(&symbol))
            SP_TRY(sp_vector_push(symbols, symbol));
    }
    return NULL;
}
