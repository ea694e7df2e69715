#include "analyze/symbolize/symbol_names.h"

#include "analyze/module/machine_code.h"
#include "analyze/module/module_files.h"
#include "analyze/symbolize/demangle.h"
#include "analyze/symbolize/languages.h"
#include "formats/base/text.h"

enum {
    LONGEST_RESOLVER = 4096
};

void sp_symbol_names_free(struct sp_symbol_names *names)
{
    sp_interner_free(&names->stems);
    sp_vector_free(&names->last_of_stem);
    sp_vector_free(&names->previous);
    sp_map_free(&names->variants);
}

/* A mangled name that is not private to a file needs no comparing: it is unique. */
static struct sp_error *index_stems(struct sp_symbol_names *names)
{
    names->has_stems = true;
    SP_TRY(sp_vector_resize(&names->previous, names->table->symbols.count));
    for (uint32_t i = 0, stem; i < names->table->symbols.count; i++) {
        const struct sp_symbol *symbol = &names->table->symbols.items[i];
        if (sp_is_mangled(symbol->name) && !symbol->source_file)
            continue;
        SP_TRY(sp_intern(&names->stems, symbol->name, sp_symbol_stem_length(symbol->name), &stem));
        if (stem == names->last_of_stem.count)
            SP_TRY(sp_vector_push(&names->last_of_stem, 0));
        names->previous.items[i] = names->last_of_stem.items[stem];
        names->last_of_stem.items[stem] = i + 1;
    }
    return NULL;
}

static const struct sp_symbol *numbered(const struct sp_symbol_names *names, uint32_t number)
{
    return number ? &names->table->symbols.items[number - 1] : NULL;
}

static struct sp_error *first_namesake(struct sp_symbol_names *names, const char *name,
                                       const struct sp_symbol **first)
{
    uint32_t stem;
    if (!names->has_stems)
        SP_TRY(index_stems(names));
    bool known = sp_interner_find(&names->stems, name, sp_symbol_stem_length(name), &stem);
    *first = known ? numbered(names, names->last_of_stem.items[stem]) : NULL;
    return NULL;
}

static const struct sp_symbol *next_namesake(const struct sp_symbol_names *names,
                                             const struct sp_symbol *symbol)
{
    return numbered(names, names->previous.items[symbol - names->table->symbols.items]);
}

static bool is_whole(const struct sp_symbol *symbol)
{
    return symbol->name[sp_symbol_stem_length(symbol->name)] != '.';
}

/* Link-time optimization makes statics global, with a suffix that keeps them apart. */
static uint64_t renaming_mark(const struct sp_symbol *symbol)
{
    static const char *const marks[] = {".lto_priv.", ".llvm.", ".__uniq."};
    const char *suffix = symbol->name + sp_symbol_stem_length(symbol->name);
    for (size_t i = 0; i < SP_COUNT_OF(marks); i++)
        if (sp_starts_with(suffix, marks[i]))
            return sp_hash(suffix, strlen(marks[i]) + strcspn(suffix + strlen(marks[i]), ".")) >>
                       2 |
                   UINT64_C(1) << 32;
    return 0;
}

/* A part or a clone is always local, and belongs to its file's function of that name if there is
 * one, or else to the global. */
static struct sp_error *find_place(struct sp_symbol_names *names, const struct sp_symbol *symbol,
                                   uint64_t *place, const struct sp_symbol **whole)
{
    uint64_t mark = renaming_mark(symbol);
    *place = 0;
    *whole = is_whole(symbol) ? symbol : NULL;
    if ((!mark && !symbol->source_file && *whole) ||
        (sp_is_mangled(symbol->name) && !sp_has_internal_linkage(symbol->name)))
        return NULL;
    const struct sp_symbol *other, *global = NULL;
    bool has_rival = false;
    SP_TRY(first_namesake(names, symbol->name, &other));
    for (; other; other = next_namesake(names, other)) {
        bool same_file = other->source_file == symbol->source_file;
        has_rival |= renaming_mark(other) != mark || (!mark && !same_file);
        if (is_whole(other) && same_file && !*whole && !mark)
            *whole = other;
        else if (is_whole(other) && !other->source_file)
            global = other;
    }
    if (!*whole && global && !mark)
        *whole = global;
    else if (has_rival)
        *place = mark ? mark : symbol->source_file;
    return NULL;
}

/* Stripped variants have no symbols, so they are found as the addresses that a resolver loads. */
static struct sp_error *add_variants(struct sp_symbol_names *names,
                                     const struct sp_symbol *resolver)
{
    const struct sp_symbol *ifunc = sp_symbol_table_at(names->table, resolver->address, true);
    SP_AUTO_VECTOR sp_addresses addresses = {0};
    if (!ifunc || !resolver->has_size || resolver->end - resolver->address > LONGEST_RESOLVER)
        return NULL;
    SP_TRY(sp_find_loaded_addresses(names->module->binary, resolver->address, resolver->end,
                                    &addresses));
    /* It has the name too, and must not be a second function of that name. */
    SP_TRY(sp_vector_push(&addresses, resolver->address));
    SP_FOR_EACH (address, &addresses) {
        struct sp_map_entry *entry = sp_map_insert(&names->variants, *address);
        SP_TRY_ALLOC(entry);
        if (!entry->pointer || sp_symbol_is_preferred(ifunc, entry->pointer))
            entry->pointer = (void *)ifunc;
    }
    return NULL;
}

struct sp_error *sp_name_variant(struct sp_symbol_names *names, uint64_t start,
                                 struct sp_function_name *name, bool *is_variant)
{
    if (!names->has_variants) {
        names->has_variants = true;
        SP_FOR_EACH (symbol, &names->table->symbols)
            if (symbol->type == STT_GNU_IFUNC)
                SP_TRY(add_variants(names, symbol));
    }
    const struct sp_symbol *ifunc = sp_map_pointer(&names->variants, start);
    *is_variant = ifunc;
    if (!ifunc)
        return NULL;
    *name = (struct sp_function_name){0};
    SP_TRY(sp_demangle(ifunc->name, names->strings, name));
    /* glibc's exp, log and pow call IFUNCs whose only exported names are like __exp_finite. */
    if (sp_starts_with(name->function, "__") && sp_ends_with(name->function, "_finite") &&
        strlen(name->function) > strlen("___finite"))
        SP_TRY_ALLOC(name->function = sp_arena_copy(names->strings, name->function + strlen("__"),
                                                    strlen(name->function) - strlen("___finite")));
    return NULL;
}

static bool is_ada_module(struct sp_symbol_names *names)
{
    if (!names->knows_of_ada)
        names->is_ada = sp_has_ada_symbols(names->table);
    names->knows_of_ada = true;
    return names->is_ada;
}

struct sp_error *sp_name_symbol(struct sp_symbol_names *names, const struct sp_symbol *symbol,
                                struct sp_function_name *name)
{
    const struct sp_symbol *whole;
    bool is_variant;
    *name = (struct sp_function_name){0};
    SP_TRY(find_place(names, symbol, &name->place, &whole));
    SP_TRY(sp_name_variant(names, (whole ? whole : symbol)->address, name, &is_variant));
    if (is_variant)
        return NULL;
    if (whole && whole != symbol) {
        const struct sp_symbol *public = sp_symbol_table_at(names->table, whole->address, false);
        symbol = public ? public : whole;
        SP_TRY(find_place(names, symbol, &name->place, &whole));
    }
    SP_TRY(sp_demangle(symbol->name, names->strings, name));
    if (sp_may_be_ada_symbol(symbol->name) && !sp_is_ocaml_symbol(symbol->name) &&
        is_ada_module(names))
        return sp_spell_ada(names->strings, name);
    /* In Rust's older symbols, only the hash tells the closures of a function apart. */
    if (strstr(name->function, "{{closure}}"))
        name->place = sp_hash(symbol->name, sp_symbol_stem_length(symbol->name));
    return NULL;
}

struct sp_error *sp_find_public_alias(struct sp_symbol_names *names, const char *name,
                                      const struct sp_symbol **alias)
{
    const struct sp_symbol *own;
    size_t length = sp_symbol_stem_length(name);
    *alias = NULL;
    SP_TRY(first_namesake(names, name, &own));
    for (; own && !*alias; own = next_namesake(names, own)) {
        const struct sp_symbol *best = sp_symbol_table_at(names->table, own->address, false);
        if (best && is_whole(own) && is_whole(best) &&
            (sp_symbol_stem_length(best->name) != length || strncmp(best->name, name, length) != 0))
            *alias = best;
    }
    return NULL;
}
