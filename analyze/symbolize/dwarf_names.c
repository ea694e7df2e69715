#include "analyze/symbolize/dwarf_names.h"

#include "analyze/symbolize/demangle.h"
#include "analyze/symbolize/instance.h"
#include "analyze/symbolize/languages.h"
#include "analyze/symbolize/spelling.h"

/* Newer than some versions of dwarf.h. */
enum {
    LANGUAGE_CXX17 = 0x2a,
    LANGUAGE_CXX20 = 0x2b,
    LANGUAGE_C17 = 0x2c,
    LANGUAGE_ADA2005 = 0x2e,
    LANGUAGE_ADA2012 = 0x2f,
    LANGUAGE_CXX23 = 0x3a,
    LANGUAGE_C23 = 0x3e,
};

enum naming {
    PLAIN,
    LIKE_CXX,
    LIKE_GO,
    LIKE_ADA,
    LIKE_D,
    QUALIFIED,
};

void sp_dwarf_names_free(struct sp_dwarf_names *names)
{
    sp_scopes_free(&names->scopes);
    sp_map_free(&names->known);
}

static enum naming naming_of(uint32_t language)
{
    switch (language) {
    case DW_LANG_C89:
    case DW_LANG_C:
    case DW_LANG_C99:
    case DW_LANG_C11:
    case LANGUAGE_C17:
    case LANGUAGE_C23:
    case DW_LANG_ObjC:
    case DW_LANG_Mips_Assembler:
        return PLAIN;
    case DW_LANG_C_plus_plus:
    case DW_LANG_C_plus_plus_03:
    case DW_LANG_C_plus_plus_11:
    case DW_LANG_C_plus_plus_14:
    case LANGUAGE_CXX17:
    case LANGUAGE_CXX20:
    case LANGUAGE_CXX23:
    case DW_LANG_ObjC_plus_plus:
        return LIKE_CXX;
    case DW_LANG_Go:
        return LIKE_GO;
    case DW_LANG_Ada83:
    case DW_LANG_Ada95:
    case LANGUAGE_ADA2005:
    case LANGUAGE_ADA2012:
        return LIKE_ADA;
    case DW_LANG_D:
        return LIKE_D;
    default:
        return QUALIFIED;
    }
}

/* Symbols also meet at an address when equal code is folded, and a static may have the name of
 * another file's function. It is an alias only if the code there is this very function. */
static struct sp_error *is_code_of(struct sp_dwarf_names *names, uint64_t address,
                                   const struct sp_declaration *function, bool *is_its)
{
    struct sp_code_place place;
    struct sp_declaration there;
    struct sp_die die;
    *is_its = false;
    SP_TRY(sp_code_index_find(names->code, address, &place));
    if (!place.function || !sp_die_read(place.unit, place.function->offset, &die))
        return NULL;
    SP_TRY(sp_declaration_read(&die, &there));
    *is_its = there.name && strcmp(there.name, function->name) == 0 && there.line == function->line;
    return NULL;
}

static struct sp_error *name_plainly(struct sp_dwarf_names *names,
                                     const struct sp_declaration *function,
                                     struct sp_function_name *name)
{
    const struct sp_symbol *alias;
    bool is_alias = false;
    SP_TRY(sp_find_public_alias(names->symbols, function->name, &alias));
    if (!alias && function->linkage_name)
        SP_TRY(sp_find_public_alias(names->symbols, function->linkage_name, &alias));
    if (alias)
        SP_TRY(is_code_of(names, alias->address, function, &is_alias));
    return sp_demangle(is_alias ? alias->name : function->name, names->symbols->strings, name);
}

/* gcc gives the members of a lambda no position, but their class has one. */
static struct sp_error *borrow_position(const struct sp_die *scope, struct sp_function_name *name)
{
    struct sp_declaration owner;
    SP_TRY(sp_declaration_read(scope, &owner));
    if (!name->line) {
        name->file = owner.file;
        name->line = owner.line;
    }
    if (!owner.name && scope->tag != DW_TAG_namespace)
        name->place = owner.line ? owner.column : scope->offset;
    return NULL;
}

static struct sp_error *name_in_scope(struct sp_dwarf_names *names,
                                      const struct sp_declaration *function, enum naming naming,
                                      struct sp_function_name *name)
{
    struct sp_die scope;
    bool nested;
    SP_TRY(sp_scopes_parent(&names->scopes, &function->root, &scope, &nested));
    bool is_member = nested && scope.tag != DW_TAG_namespace;
    /* What other files can call has a mangled name, unless it is extern "C". */
    if (naming == LIKE_CXX ? function->is_external && !is_member && !strchr(function->name, '<')
                           : !nested)
        return name_plainly(names, function, name);
    if (is_member)
        SP_TRY(borrow_position(&scope, name));
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    SP_TRY(sp_spell_qualified(&names->scopes, function, &text));
    SP_TRY(sp_keep_name(&text, names->symbols->strings, &name->function));
    if (naming != LIKE_CXX)
        return NULL;
    if (strchr(name->function, '<'))
        SP_TRY(sp_mark_instance(&names->scopes, function, &name->place));
    sp_buffer_text(&text, name->function);
    SP_TRY(sp_spell_parameters(&names->scopes, &function->with_parameters, &text));
    return sp_keep_name(&text, names->symbols->strings, &name->signature);
}

/* A nested function has no mangled name here, and a very complex one cannot be demangled. */
static struct sp_error *name_as_d_does(struct sp_dwarf_names *names,
                                       const struct sp_declaration *function,
                                       struct sp_function_name *name)
{
    struct sp_arena *strings = names->symbols->strings;
    if (function->linkage_name)
        SP_TRY(sp_demangle(function->linkage_name, strings, name));
    if (name->function && !sp_is_d_symbol(name->function))
        return NULL;
    SP_AUTO_BUFFER struct sp_buffer scoped = {0};
    SP_AUTO_BUFFER struct sp_buffer dotted = {0};
    SP_TRY(sp_spell_qualified(&names->scopes, function, &scoped));
    const char *rest = sp_buffer_string(&scoped);
    SP_TRY_ALLOC(rest);
    for (const char *end = strstr(rest, "::"); end; end = strstr(rest, "::")) {
        sp_buffer_printf(&dotted, "%.*s.", (int)(end - rest), rest);
        rest = end + strlen("::");
    }
    sp_buffer_text(&dotted, rest);
    return sp_keep_name(&dotted, strings, &name->function);
}

static struct sp_error *name_function(struct sp_dwarf_names *names, const struct sp_die *die,
                                      uint32_t user_language, struct sp_dwarf_name *named)
{
    struct sp_declaration function;
    SP_TRY(sp_declaration_read(die, &function));
    const struct sp_unit *unit = function.root.unit;
    enum naming naming = naming_of(unit->language ? unit->language : user_language);
    struct sp_function_name *name = &named->name;
    name->file = function.file;
    name->line = function.line;
    named->symbol = function.linkage_name ? function.linkage_name : function.name;
    if (!named->symbol)
        return NULL;
    if (naming == LIKE_GO)
        return sp_name_as_go_does(named->symbol, names->symbols->strings, name);
    if (naming == LIKE_ADA) {
        SP_TRY(sp_demangle(function.name ? function.name : named->symbol, names->symbols->strings,
                           name));
        return sp_spell_ada(names->symbols->strings, name);
    }
    if (naming == LIKE_D && function.name)
        return name_as_d_does(names, &function, name);
    if (sp_is_mangled(named->symbol) || !function.name)
        return sp_demangle(named->symbol, names->symbols->strings, name);
    named->is_terse =
        !unit->abbreviations->describes_types && !die->unit->abbreviations->describes_types;
    /* What the compiler outlined, such as "main._omp_fn.0", is named in full already. */
    if (naming == PLAIN || named->is_terse || strstr(function.name, "._"))
        return name_plainly(names, &function, name);
    return name_in_scope(names, &function, naming, name);
}

struct sp_error *sp_name_die(struct sp_dwarf_names *names, const struct sp_die *die,
                             const struct sp_dwarf_name **name)
{
    uint32_t language = die->unit->language;
    struct sp_die origin;
    bool has_origin = false;
    if (die->tag == DW_TAG_inlined_subroutine)
        SP_TRY(sp_die_follow(die, SP_DIE_ORIGIN, &origin, &has_origin));
    die = has_origin ? &origin : die;
    /* A unit that dwz made has no language, and may serve C and C++ alike. */
    uint64_t key = sp_die_key(die) << 3 | naming_of(language);
    *name = sp_map_pointer(&names->known, key);
    if (*name)
        return NULL;
    struct sp_dwarf_name *named = sp_arena_allocate(names->symbols->strings, sizeof *named);
    SP_TRY_ALLOC(named);
    SP_TRY(name_function(names, die, language, named));
    *name = named;
    return sp_map_set_pointer(&names->known, key, named);
}
