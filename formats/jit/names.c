#include "formats/jit/names.h"

#include <ctype.h>

#include "formats/base/text.h"

/* V8 has called a function's code by all of these, depending on its version and on the tier. */
static const char *const v8_kinds[] = {
    "JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:",
};

/* What follows V8's kind and the mark of the tier; NULL if it is not the name of such code. */
static const char *v8_function(const char *name)
{
    for (size_t i = 0; i < SP_COUNT_OF(v8_kinds); i++) {
        if (!sp_starts_with(name, v8_kinds[i]))
            continue;
        /* The interpreter, Sparkplug, Maglev or Turbofan, and a quote if specialized to a closure.
         */
        const char *rest = name + strlen(v8_kinds[i]);
        if (!*rest || !strchr("~^+*", *rest))
            return rest;
        rest++;
        return *rest == '\'' ? rest + 1 : rest;
    }
    return NULL;
}

static size_t length_without_wasm_tier(const char *name)
{
    static const char *const tiers[] = {"-liftoff", "-turbofan"};
    for (size_t i = 0; i < SP_COUNT_OF(tiers); i++) {
        if (sp_ends_with(name, tiers[i]))
            return strlen(name) - strlen(tiers[i]);
    }
    return strlen(name);
}

/* .NET puts the tier in brackets after the parameters, and adds new ones with most releases. */
static size_t length_without_dotnet_tier(const char *name)
{
    const char *tier = strrchr(name, '[');
    if (!tier || tier == name || tier[-1] != ')' || !isupper((unsigned char)tier[1]) ||
        !sp_ends_with(tier, "]") || !strstr(name, "::"))
        return strlen(name);
    return (size_t)(tier - name);
}

void sp_jit_append_function(struct sp_buffer *function, const char *name)
{
    const char *rest = v8_function(name);
    if (rest) {
        sp_buffer_text(function, "JS:");
        sp_buffer_append(function, rest, length_without_wasm_tier(rest));
    } else {
        sp_buffer_append(function, name, length_without_dotnet_tier(name));
    }
}

/* The colon before the number that ends at `end`, or NULL. */
static const char *number_before(const char *start, const char *end)
{
    const char *digits = end;
    while (digits > start && isdigit((unsigned char)digits[-1]))
        digits--;
    if (digits == start || digits == end || digits[-1] != ':')
        return NULL;
    return digits - 1;
}

static struct sp_bytes text_between(const char *start, const char *end)
{
    return (struct sp_bytes){(const uint8_t *)start, (size_t)(end - start)};
}

/* "FUNCTION PATH:LINE:COLUMN", where Node 18 gives no column. Both names may hold spaces. */
static struct sp_jit_script v8_script(const char *name)
{
    const char *end = number_before(name, name + strlen(name));
    if (!end)
        return (struct sp_jit_script){0};
    end = number_before(name, end) ?: end;
    size_t length = (size_t)(end - name);
    const char *space = memmem(name, length, " /", 2) ?: memrchr(name, ' ', length);
    if (!space)
        return (struct sp_jit_script){0};
    const char *path = space + 1;
    if (sp_starts_with(path, "file:///"))
        path += strlen("file://");
    return (struct sp_jit_script){text_between(path, end), (uint32_t)strtoul(end + 1, NULL, 10)};
}

struct sp_jit_script sp_jit_script_in(const char *name)
{
    if (v8_function(name))
        return v8_script(name);
    /* "py::FUNCTION:PATH" */
    const char *colon = sp_starts_with(name, "py::") ? strchr(name + strlen("py::"), ':') : NULL;
    if (!colon)
        return (struct sp_jit_script){0};
    return (struct sp_jit_script){.path = text_between(colon + 1, name + strlen(name))};
}
