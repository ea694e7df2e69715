#include "analyze/library/name_index.h"

#include "analyze/symbolize/demangle.h"

static int compare_starts(const void *first, const void *second)
{
    const struct sp_named_start *a = first, *b = second;
    int order = strcmp(a->name, b->name);
    if (order || a->address == b->address)
        return order;
    return a->address < b->address ? -1 : 1;
}

static struct sp_error *add_name(struct sp_name_index *index, const char *name, uint64_t address)
{
    if (!name)
        return NULL;
    return sp_vector_push(&index->starts, (struct sp_named_start){name, address});
}

static struct sp_error *add_symbol(struct sp_name_index *index, const struct sp_symbol *symbol)
{
    SP_TRY(add_name(index, symbol->name, symbol->address));
    /* A call to the function does not arrive at these. */
    if (symbol->is_old_version || strstr(symbol->name, ".cold") || strstr(symbol->name, ".part."))
        return NULL;
    size_t length = strcspn(symbol->name, "@");
    if (symbol->name[length]) {
        const char *without_version = sp_arena_copy(&index->names, symbol->name, length);
        SP_TRY_ALLOC(without_version);
        SP_TRY(add_name(index, without_version, symbol->address));
    }
    struct sp_function_name name = {0};
    SP_TRY(sp_demangle(symbol->name, &index->names, &name));
    SP_TRY(add_name(index, name.function, symbol->address));
    return add_name(index, name.signature, symbol->address);
}

struct sp_error *sp_name_index_fill(struct sp_name_index *index,
                                    const struct sp_symbol_table *table)
{
    SP_FOR_EACH (symbol, &table->symbols) {
        struct sp_error *error = add_symbol(index, symbol);
        if (error) {
            sp_name_index_free(index);
            return error;
        }
    }
    sp_vector_sort(&index->starts, compare_starts);
    return NULL;
}

void sp_name_index_free(struct sp_name_index *index)
{
    sp_vector_free(&index->starts);
    sp_arena_free(&index->names);
}

size_t sp_name_index_find(const struct sp_name_index *index, const char *name, uint64_t *addresses,
                          size_t capacity)
{
    const struct sp_named_start *starts = index->starts.items;
    size_t first = 0, end = index->starts.count;
    while (first < end) {
        size_t middle = first + (end - first) / 2;
        if (strcmp(starts[middle].name, name) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    size_t count = 0;
    for (size_t i = first; i < index->starts.count && strcmp(starts[i].name, name) == 0; i++) {
        if (i > first && starts[i].address == starts[i - 1].address)
            continue;
        if (count < capacity)
            addresses[count] = starts[i].address;
        count++;
    }
    return count;
}
