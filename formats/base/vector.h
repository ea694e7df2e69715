/* Growable arrays. A zeroed one is empty; growing moves the items. */
#pragma once

#include "formats/base/error.h"

#define SP_VECTOR(type)                                                                            \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count, capacity;                                                                    \
    }

/* `items` is a vector's first member, so freeing a vector is freeing a pointer. */
#define SP_AUTO_VECTOR SP_AUTO_FREE

SP_MUST_CHECK struct sp_error *sp_vector_grow(void *items_variable, size_t *capacity, size_t count,
                                              size_t extra, size_t item_size);
SP_MUST_CHECK struct sp_error *sp_vector_extend(void *items_variable, size_t *capacity,
                                                size_t *count, size_t wanted, size_t item_size);

/* Makes room for `extra` more items. */
#define sp_vector_reserve(vector, extra)                                                           \
    (SP_LIKELY((vector)->items && (vector)->capacity - (vector)->count >= (size_t)(extra))         \
         ? (struct sp_error *)NULL                                                                 \
         : sp_vector_grow(&(vector)->items, &(vector)->capacity, (vector)->count, (extra),         \
                          sizeof *(vector)->items))

#define sp_vector_push(vector, ...)                                                                \
    ({                                                                                             \
        struct sp_error *pushed_ = sp_vector_reserve(vector, 1);                                   \
        if (!pushed_) {                                                                            \
            (vector)->items[(vector)->count] = (__VA_ARGS__);                                      \
            (vector)->count++;                                                                     \
        }                                                                                          \
        pushed_;                                                                                   \
    })

/* Sets the count. New items are zeroed. */
#define sp_vector_resize(vector, wanted)                                                           \
    sp_vector_extend(&(vector)->items, &(vector)->capacity, &(vector)->count, (wanted),            \
                     sizeof *(vector)->items)

#define sp_vector_sort(vector, compare)                                                            \
    ((vector)->count ? qsort((vector)->items, (vector)->count, sizeof *(vector)->items, compare)   \
                     : (void)0)

#define sp_vector_free(vector)                                                                     \
    (free((vector)->items), (vector)->items = NULL,                                                \
     (void)((vector)->count = (vector)->capacity = 0))

/* `item` points at each item in turn. */
#define SP_FOR_EACH(item, vector)                                                                  \
    for (__typeof__(*(vector)->items) *(item) = (vector)->items;                                   \
         (item) && (item) < (vector)->items + (vector)->count; (item)++)
