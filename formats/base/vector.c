#include "formats/base/vector.h"

#include <stdint.h>
#include <string.h>

#include "formats/base/pages.h"

struct sp_error *sp_vector_grow(void *items_variable, size_t *capacity, size_t count, size_t extra,
                                size_t item_size)
{
    if (extra > SIZE_MAX / 2 - count)
        return sp_error_no_memory();
    size_t wanted = SP_MAX(count + extra, *capacity ? *capacity * 2 : 8);
    void *items;
    memcpy(&items, items_variable, sizeof items);
    SP_TRY_ALLOC(items = reallocarray(items, wanted, item_size));
    memcpy(items_variable, &items, sizeof items);
    *capacity = wanted;
    return NULL;
}

struct sp_error *sp_vector_extend(void *items_variable, size_t *capacity, size_t *count,
                                  size_t wanted, size_t item_size)
{
    if (wanted > *capacity)
        SP_TRY(sp_vector_grow(items_variable, capacity, *count, wanted - *count, item_size));
    if (wanted > *count) {
        char *items;
        memcpy(&items, items_variable, sizeof items);
        sp_populate(items + *count * item_size, (wanted - *count) * item_size);
        memset(items + *count * item_size, 0, (wanted - *count) * item_size);
    }
    *count = wanted;
    return NULL;
}
