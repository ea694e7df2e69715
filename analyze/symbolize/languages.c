#include "analyze/symbolize/languages.h"

#include <ctype.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "analyze/symbolize/demangle.h"
#include "formats/base/text.h"

enum {
    /* libiberty's demangler for D cannot be stopped, and its output can triple with every three. */
    MOST_D_BACK_REFERENCES = 36,
};

/* OCaml: camlStdlib__List.map_314, or before version 5.1 camlStdlib__List__map_314. */

bool sp_is_ocaml_symbol(const char *symbol)
{
    return sp_starts_with(symbol, "caml") && isupper((unsigned char)symbol[strlen("caml")]) &&
           (strstr(symbol, "__") || strchr(symbol, '.'));
}

/* Appends each module with a dot, and returns the rest. Only a module starts with a capital. */
static const char *take_ocaml_modules(const char *rest, struct sp_buffer *text)
{
    while (isupper((unsigned char)*rest)) {
        const char *end = rest;
        while (*end && *end != '.' && !sp_starts_with(end, "__"))
            end++;
        if (!*end)
            break;
        sp_buffer_printf(text, "%.*s.", (int)(end - rest), rest);
        rest = end + (*end == '.' ? 1 : strlen("__"));
    }
    return rest;
}

/* Any other character than a letter, a digit or an underscore is "$" and two hex digits. */
static void append_unescaped(struct sp_buffer *text, const char *start, const char *end)
{
    for (const char *at = start; at < end; at++) {
        uint8_t byte = (uint8_t)*at;
        if (*at == '$' && end - at > 2 && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2])) {
            byte = (uint8_t)strtoul((const char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
        sp_buffer_byte(text, byte);
    }
}

struct sp_error *sp_spell_ocaml(struct sp_arena *arena, struct sp_function_name *name)
{
    static const char dune_wrapper[] = "Dune__exe__";
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    const char *rest = name->function + strlen("caml");
    if (sp_starts_with(rest, dune_wrapper))
        rest += strlen(dune_wrapper);
    rest = take_ocaml_modules(rest, &text);

    /* The number at the end tells apart the functions of one name. */
    const char *end = rest + strlen(rest), *stamp = strrchr(rest, '_');
    if (stamp && stamp > rest && stamp[1] && !stamp[1 + strspn(stamp + 1, "0123456789")]) {
        name->place = strtoull(stamp + 1, NULL, 10);
        end = stamp;
    }
    /* As OCaml's own backtraces have operators and anonymous functions. */
    bool in_parentheses = *rest == '$' || (end - rest == 3 && sp_starts_with(rest, "fun"));
    if (in_parentheses)
        sp_buffer_byte(&text, '(');
    append_unescaped(&text, rest, end);
    if (in_parentheses)
        sp_buffer_byte(&text, ')');
    return sp_keep_name(&text, arena, &name->function);
}

/* D: _D4shop4Cart5totalMxFiZl, which libiberty gives as "shop.Cart.total(int) const". */

bool sp_is_d_symbol(const char *symbol)
{
    return sp_starts_with(symbol, "_D") &&
           (isdigit((unsigned char)symbol[2]) || strcmp(symbol, "_Dmain") == 0);
}

static size_t count_of_byte(const char *text, char byte)
{
    size_t count = 0;
    for (; *text; text++)
        count += *text == byte;
    return count;
}

/* The length up to the next dot outside parentheses. `*name_length` is that without parameters. */
static size_t d_component_length(const char *text, size_t *name_length)
{
    size_t length = 0, depth = 0;
    *name_length = SIZE_MAX;
    for (; text[length] && (depth || text[length] != '.'); length++) {
        if (text[length] == '(' && !depth && length && text[length - 1] != '!')
            *name_length = SP_MIN(*name_length, length);
        if (text[length] == '(')
            depth++;
        else if (text[length] == ')' && depth)
            depth--;
    }
    *name_length = SP_MIN(*name_length, length);
    return length;
}

/* A function template is a template with a member of the same name: "twice!(int).twice". */
static void append_d_name(struct sp_buffer *text, const char *signature)
{
    const char *previous = "";
    for (const char *at = signature; *at;) {
        size_t name_length, length = d_component_length(at, &name_length);
        if (strncmp(previous, at, name_length) != 0 || previous[name_length] != '!')
            sp_buffer_printf(text, "%s%.*s", at == signature ? "" : ".", (int)name_length, at);
        previous = at;
        at += length + (at[length] == '.');
    }
}

struct sp_error *sp_spell_d(struct sp_arena *arena, struct sp_function_name *name)
{
    if (count_of_byte(name->function, 'Q') > MOST_D_BACK_REFERENCES)
        return NULL;
    SP_AUTO_FREE char *signature = dlang_demangle(name->function, DMGL_DLANG);
    if (!signature)
        return NULL;
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    append_d_name(&text, signature);
    SP_TRY_ALLOC(name->signature = sp_arena_string(arena, signature));
    return sp_keep_name(&text, arena, &name->function);
}

/* Ada: ledger__books__tally, and ledger__books__tally__2 for an overload. */

bool sp_may_be_ada_symbol(const char *symbol)
{
    return sp_starts_with(symbol, "_ada_") ||
           (islower((unsigned char)*symbol) && strstr(symbol, "__"));
}

/* The main subprogram, the runtime, or the elaboration of a package. */
bool sp_has_ada_symbols(const struct sp_symbol_table *table)
{
    SP_FOR_EACH (symbol, &table->symbols) {
        if (sp_starts_with(symbol->name, "_ada_") || sp_starts_with(symbol->name, "__gnat_") ||
            sp_ends_with(symbol->name, "___elabs") || sp_ends_with(symbol->name, "___elabb"))
            return true;
    }
    return false;
}

struct sp_error *sp_spell_ada(struct sp_arena *arena, struct sp_function_name *name)
{
    SP_AUTO_FREE char *spelled = ada_demangle(name->function, DMGL_GNAT);
    if (!spelled || *spelled == '<')
        return NULL;
    const char *last = strrchr(name->function, '_');
    if (last && last > name->function && last[-1] == '_' && isdigit((unsigned char)last[1]))
        name->place += strtoull(last + 1, NULL, 10) << 32;
    SP_TRY_ALLOC(name->function = sp_arena_string(arena, spelled));
    return NULL;
}
