#include "analyze/values/subprograms.h"

#include "analyze/dwarf/lines.h"
#include "analyze/symbolize/declaration.h"
#include "formats/base/interner.h"

enum {
    FIRST_SOUND_CLANG = 16,
    MOST_SEARCHED_SUBPROGRAMS = 256,
};

void sp_subprograms_free(struct sp_subprograms *subprograms)
{
    SP_MAP_FOR_EACH (entry, &subprograms->by_entry) {
        struct sp_subprogram *subprogram = entry->pointer;
        if (!subprogram)
            continue;
        sp_vector_free(&subprogram->calls);
        sp_copy_table_destroy(subprogram->copies);
        free(subprogram);
    }
    sp_map_free(&subprograms->by_entry);
    sp_vector_free(&subprograms->by_name);
}

static bool has_attribute(const struct sp_die *die, unsigned name)
{
    struct sp_dwarf_value value;
    return sp_die_attribute(die, name, &value);
}

static const char *producer_of(struct sp_unit *unit)
{
    struct sp_die root;
    struct sp_dwarf_value value;
    const char *producer = NULL;
    if (sp_die_read(unit, unit->root_offset, &root) &&
        sp_die_attribute(&root, DW_AT_producer, &value))
        producer = sp_unit_string(unit, value, unit->dwarf->sections.info);
    return producer ? producer : "";
}

/* gcc lists its options, and the last -O counts. */
static bool names_optimization(const char *producer)
{
    bool is_optimized = false;
    for (const char *at = strstr(producer, " -O"); at; at = strstr(at + 1, " -O"))
        is_optimized = at[strlen(" -O")] != '0';
    return is_optimized;
}

static void read_producer(struct sp_subprogram *subprogram)
{
    const char *producer = producer_of(subprogram->die.unit);
    const char *version = strstr(producer, "clang version ");
    subprogram->is_from_llvm = !strstr(producer, "GNU ");
    subprogram->is_rust = strstr(producer, "rustc");
    subprogram->has_stale_call_values =
        version && strtoul(version + strlen("clang version "), NULL, 10) < FIRST_SOUND_CLANG;

    const struct sp_die *die = &subprogram->die;
    bool lists_all_calls =
        has_attribute(die, DW_AT_call_all_calls) || has_attribute(die, DW_AT_GNU_all_call_sites);
    subprogram->lists_all_tail_calls = lists_all_calls ||
                                       has_attribute(die, DW_AT_call_all_tail_calls) ||
                                       has_attribute(die, DW_AT_GNU_all_tail_call_sites);
    subprogram->is_optimized =
        subprogram->is_from_llvm ? lists_all_calls : names_optimization(producer);
}

/* Without optimization, every variable has one place in memory for good. */
static bool shows_optimization(const struct sp_die *variable)
{
    struct sp_dwarf_value value;
    struct sp_bytes expression;
    if (!sp_die_attribute(variable, DW_AT_location, &value))
        return variable->tag == DW_TAG_formal_parameter;
    if (!sp_die_block(variable, value, &expression))
        return true;
    return expression.size && expression.data[0] >= DW_OP_reg0 && expression.data[0] <= DW_OP_reg31;
}

static struct sp_error *add_call(struct sp_subprogram *subprogram, const struct sp_die *site)
{
    struct sp_call_site call = {.offset = site->offset};
    if (has_attribute(site, DW_AT_call_tail_call) || has_attribute(site, DW_AT_GNU_tail_call))
        return sp_vector_push(&subprogram->calls, call);
    struct sp_dwarf_value value;
    if ((sp_die_attribute(site, DW_AT_call_return_pc, &value) ||
         sp_die_attribute(site, DW_AT_low_pc, &value)) &&
        sp_unit_address(site->unit, value, &call.return_address) && call.return_address)
        return sp_vector_push(&subprogram->calls, call);
    return NULL;
}

static int compare_calls(const void *a, const void *b)
{
    return SP_COMPARE(((const struct sp_call_site *)a)->return_address,
                      ((const struct sp_call_site *)b)->return_address);
}

static struct sp_error *find_body(struct sp_subprogram *subprogram)
{
    SP_AUTO_VECTOR sp_spans ranges = {0};
    SP_TRY(sp_die_add_ranges(&subprogram->die, 0, &ranges));
    SP_FOR_EACH (range, &ranges) {
        if (range->start <= subprogram->entry && subprogram->entry < range->end)
            return sp_unit_body_start(subprogram->die.unit, subprogram->entry, range->end,
                                      &subprogram->body);
    }
    return NULL;
}

static struct sp_error *read_subprogram(struct sp_subprogram *subprogram)
{
    struct sp_die child;
    read_producer(subprogram);
    for (struct sp_die_walk walk = sp_die_walk_below(&subprogram->die);
         sp_die_walk_next(&walk, SP_DIE_ANY, &child);) {
        if (child.tag == DW_TAG_call_site || child.tag == DW_TAG_GNU_call_site)
            SP_TRY(add_call(subprogram, &child));
        else if (child.tag == DW_TAG_variable ||
                 (child.tag == DW_TAG_formal_parameter && walk.depth == 1))
            subprogram->is_optimized |= shows_optimization(&child);
    }
    sp_vector_sort(&subprogram->calls, compare_calls);
    return find_body(subprogram);
}

struct sp_error *sp_subprogram_at(struct sp_subprograms *subprograms,
                                  const struct sp_code_place *place,
                                  struct sp_subprogram **subprogram)
{
    struct sp_die die;
    *subprogram = NULL;
    if (!place->function || !sp_die_read(place->unit, place->function->offset, &die))
        return NULL;
    struct sp_map_entry *entry = sp_map_insert(&subprograms->by_entry, sp_die_key(&die));
    SP_TRY_ALLOC(entry);
    *subprogram = entry->pointer;
    if (*subprogram)
        return NULL;
    SP_TRY_ALLOC(entry->pointer = *subprogram = calloc(1, sizeof **subprogram));
    (*subprogram)->die = die;
    (*subprogram)->entry = place->function->start;
    return read_subprogram(*subprogram);
}

bool sp_subprogram_call_site(const struct sp_subprogram *subprogram, uint64_t return_address,
                             struct sp_die *site)
{
    if (!subprogram->calls.count)
        return false;
    const struct sp_call_site key = {.return_address = return_address};
    const struct sp_call_site *call =
        bsearch(&key, subprogram->calls.items, subprogram->calls.count, sizeof key, compare_calls);
    return call && sp_die_read(subprogram->die.unit, call->offset, site);
}

struct sp_error *sp_call_site_callee(const struct sp_die *site, const char **name)
{
    struct sp_dwarf_value origin;
    struct sp_die callee;
    bool found = false;
    *name = NULL;
    if (sp_die_attribute(site, DW_AT_call_origin, &origin) ||
        sp_die_attribute(site, DW_AT_abstract_origin, &origin))
        SP_TRY(sp_die_follow_value(site, origin, &callee, &found));
    if (!found)
        return NULL;
    struct sp_declaration declaration;
    SP_TRY(sp_declaration_read(&callee, &declaration));
    *name = declaration.linkage_name ? declaration.linkage_name : declaration.name;
    return NULL;
}

/* A function's clones, such as "sort.part.0", have its hash. */
static uint64_t hash_of_name(const char *name)
{
    return sp_hash(name, strcspn(name, ".@"));
}

static int compare_hashes(const void *a, const void *b)
{
    return SP_COMPARE(((const struct sp_named_address *)a)->hash,
                      ((const struct sp_named_address *)b)->hash);
}

/* The first of the symbols with that hash, or NULL. */
static struct sp_error *find_by_name(struct sp_subprograms *subprograms, const char *name,
                                     const struct sp_named_address **first)
{
    *first = NULL;
    if (!subprograms->by_name.count) {
        SP_FOR_EACH (symbol, &subprograms->symbols->symbols) {
            /* Its code is chosen at run time, so the address says nothing. */
            uint64_t address = symbol->type == STT_GNU_IFUNC ? 0 : symbol->address;
            const struct sp_named_address named = {hash_of_name(symbol->name), address};
            SP_TRY(sp_vector_push(&subprograms->by_name, named));
        }
        sp_vector_sort(&subprograms->by_name, compare_hashes);
    }
    if (!name || !subprograms->by_name.count)
        return NULL;
    const struct sp_named_address key = {.hash = hash_of_name(name)};
    const struct sp_named_address *all = subprograms->by_name.items;
    const struct sp_named_address *found =
        bsearch(&key, all, subprograms->by_name.count, sizeof key, compare_hashes);
    while (found && found > all && found[-1].hash == key.hash)
        found--;
    *first = found;
    return NULL;
}

struct tail_call_search {
    struct sp_subprograms *subprograms;
    const struct sp_subprogram *start;
    size_t subprogram_count;
    bool may_return; /* or what a tail call does is not known */
};

static struct sp_error *follow_tail_calls(struct tail_call_search *search,
                                          struct sp_subprogram *subprogram);

static struct sp_error *follow_to_address(struct tail_call_search *search, uint64_t address)
{
    struct sp_code_place place;
    struct sp_subprogram *callee;
    SP_TRY(sp_code_index_find(search->subprograms->code, address, &place));
    SP_TRY(sp_subprogram_at(search->subprograms, &place, &callee));
    /* A cold part has a symbol too, but no call leads there. */
    if (callee && callee->entry != address)
        return NULL;
    if (callee && callee != search->start)
        return follow_tail_calls(search, callee);
    search->may_return = true;
    return NULL;
}

static struct sp_error *follow_tail_call(struct tail_call_search *search, const struct sp_die *site)
{
    struct sp_subprograms *subprograms = search->subprograms;
    const struct sp_named_address *first;
    const char *name;
    SP_TRY(sp_call_site_callee(site, &name));
    SP_TRY(find_by_name(subprograms, name, &first));
    if (!first) {
        search->may_return = true;
        return NULL;
    }
    const struct sp_named_address *end = subprograms->by_name.items + subprograms->by_name.count;
    for (const struct sp_named_address *at = first; at < end && at->hash == first->hash; at++)
        SP_TRY(follow_to_address(search, at->address));
    return NULL;
}

static struct sp_error *follow_tail_calls(struct tail_call_search *search,
                                          struct sp_subprogram *subprogram)
{
    if (subprogram->last_search == search->subprograms->searches)
        return NULL;
    subprogram->last_search = search->subprograms->searches;
    if (!subprogram->lists_all_tail_calls || ++search->subprogram_count > MOST_SEARCHED_SUBPROGRAMS)
        search->may_return = true;
    SP_FOR_EACH (call, &subprogram->calls) {
        struct sp_die site;
        if (call->return_address || search->may_return)
            break;
        if (sp_die_read(subprogram->die.unit, call->offset, &site))
            SP_TRY(follow_tail_call(search, &site));
    }
    return NULL;
}

struct sp_error *sp_subprogram_may_reenter(struct sp_subprograms *subprograms,
                                           struct sp_subprogram *subprogram, bool *may)
{
    struct tail_call_search search = {.subprograms = subprograms, .start = subprogram};
    subprograms->searches++;
    SP_TRY(follow_tail_calls(&search, subprogram));
    *may = search.may_return;
    return NULL;
}
