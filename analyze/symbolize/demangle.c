#include "analyze/symbolize/demangle.h"

#include <setjmp.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "analyze/symbolize/languages.h"
#include "formats/base/text.h"

#define DIGITS "0123456789"

enum {
    /* The demangler's stack grows with the symbol, and its output can double with every few bytes.
     */
    LONGEST_SYMBOL = 8192,
    LONGEST_NAME = 1 << 16,
};

struct output {
    struct sp_buffer *text;
    jmp_buf too_long;
};

bool sp_is_mangled(const char *symbol)
{
    return symbol[0] == '_' && (symbol[1] == 'Z' || sp_is_d_symbol(symbol) ||
                                (symbol[1] == 'R' && (symbol[2] == 'N' || symbol[2] == 'I')));
}

static bool is_clone_suffix(const char *word)
{
    static const char *const words[] = {"cold",  "part",        "isra", "constprop", "lto_priv",
                                        "clone", "localalias",  "llvm", "__uniq",    "__part",
                                        "eh",    "specialized", "warm", "cfi",       "ifunc"};
    size_t length = strcspn(word, ".@");
    for (size_t i = 0; i < SP_COUNT_OF(words); i++)
        if (strlen(words[i]) == length && sp_starts_with(word, words[i]))
            return true;
    return false;
}

size_t sp_symbol_stem_length(const char *symbol)
{
    size_t length = *symbol ? 1 + strcspn(symbol + 1, ".@") : 0;
    /* A number right after the name tells nested functions apart. After a word, as in "._omp_fn.1",
     * it is part of the name. */
    size_t digits = symbol[length] == '.' ? strspn(symbol + length + 1, DIGITS) : 0;
    if (digits && strchr(".@", symbol[length + 1 + digits]))
        return length;
    while (symbol[length] == '.' && !is_clone_suffix(symbol + length + 1))
        length += 1 + strcspn(symbol + length + 1, ".@");
    return length;
}

bool sp_has_internal_linkage(const char *symbol)
{
    if (strstr(symbol, "_GLOBAL__N_") || strstr(symbol, "$_"))
        return true;
    const char *rest = symbol + strlen("_Z");
    rest += strspn(rest, "ZNK");
    rest += sp_starts_with(rest, "St") ? 2 : 0;
    while (*rest >= '1' && *rest <= '9') {
        char *name;
        size_t length = strtoul(rest, &name, 10);
        rest = name + strnlen(name, length);
    }
    return *rest == 'L';
}

struct sp_error *sp_keep_name(struct sp_buffer *text, struct sp_arena *arena, const char **kept)
{
    SP_TRY_ALLOC(sp_buffer_string(text));
    SP_TRY_ALLOC(*kept = sp_arena_copy(arena, text->data, text->size));
    text->size = 0;
    return NULL;
}

static void take_output(const char *piece, size_t size, void *context)
{
    struct output *output = context;
    sp_buffer_append(output->text, piece, size);
    if (output->text->size > LONGEST_NAME || output->text->failed)
        longjmp(output->too_long, 1);
}

typedef int demangler(const char *symbol, int options, demangle_callbackref callback,
                      void *context);

static bool run(demangler *demangle, const char *symbol, int options, struct sp_buffer *text)
{
    struct output output = {.text = text};
    text->size = 0;
    if (setjmp(output.too_long))
        return false;
    return demangle(symbol, options, take_output, &output) && text->size;
}

static void remove_abi_tags(struct sp_buffer *text)
{
    char *start = sp_buffer_string(text), *end;
    while (start && (start = strstr(start, "[abi:")) && (end = strchr(start, ']'))) {
        memmove(start, end + 1, strlen(end + 1) + 1);
        text->size -= (size_t)(end + 1 - start);
    }
}

/* The demangler leaves them on the target of a thunk. */
static void remove_parameters(struct sp_buffer *text)
{
    size_t depth = 0;
    for (size_t i = text->size; i--;) {
        depth += text->data[i] == ')';
        if (text->data[i] == '(' && depth && !--depth) {
            text->size = i;
            return;
        }
    }
}

static struct sp_error *demangle_cxx(const char *stem, struct sp_arena *arena,
                                     struct sp_function_name *name)
{
    const int options = DMGL_ANSI | DMGL_NO_RECURSE_LIMIT;
    const char *suffix = stem + strcspn(stem, ".");
    SP_AUTO_FREE char *mangled = strndup(stem, (size_t)(suffix - stem));
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    SP_TRY_ALLOC(mangled);
    if (!run(cplus_demangle_v3_callback, mangled, options, &text))
        return sp_buffer_check(&text);
    remove_abi_tags(&text);
    if (mangled[2] == 'T' && mangled[3] && strchr("hvc", mangled[3]))
        remove_parameters(&text);
    sp_buffer_text(&text, suffix);
    SP_TRY(sp_keep_name(&text, arena, &name->function));
    if (!run(cplus_demangle_v3_callback, mangled, options | DMGL_PARAMS, &text))
        return sp_buffer_check(&text);
    sp_buffer_text(&text, suffix);
    return sp_keep_name(&text, arena, &name->signature);
}

struct sp_error *sp_demangle(const char *symbol, struct sp_arena *arena,
                             struct sp_function_name *name)
{
    size_t length = sp_symbol_stem_length(symbol);
    name->signature = NULL;
    SP_TRY_ALLOC(name->function = symbol[length] ? sp_arena_copy(arena, symbol, length) : symbol);
    if (length > LONGEST_SYMBOL)
        return NULL;
    if (sp_is_ocaml_symbol(name->function))
        return sp_spell_ocaml(arena, name);
    if (sp_is_d_symbol(name->function))
        return sp_spell_d(arena, name);
    if (symbol[0] != '_' || (symbol[1] != 'Z' && symbol[1] != 'R'))
        return NULL;
    /* Rust's older symbols are valid C++ too, but for the hash at their end. */
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    if (run(rust_demangle_callback, name->function, 0, &text))
        return sp_keep_name(&text, arena, &name->function);
    SP_TRY(sp_buffer_check(&text));
    return symbol[1] == 'Z' ? demangle_cxx(name->function, arena, name) : NULL;
}

struct sp_error *sp_name_as_go_does(const char *symbol, struct sp_arena *arena,
                                    struct sp_function_name *name)
{
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    const char *open = strchr(symbol, '['), *close = strrchr(symbol, ']');
    if (open && close > open && !sp_starts_with(symbol, "type.") &&
        !sp_starts_with(symbol, "type:")) {
        sp_buffer_append(&text, symbol, (size_t)(open - symbol));
        sp_buffer_text(&text, "[...");
        symbol = close;
    }
    sp_buffer_append(&text, symbol,
                     strlen(symbol) - (sp_ends_with(symbol, ".abi0") ? strlen(".abi0") : 0));
    name->signature = NULL;
    return sp_keep_name(&text, arena, &name->function);
}
