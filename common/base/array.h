/* Growable arrays. A zeroed array is empty; growth moves the items. */
#pragma once

#include <stdlib.h>

#define LENGTH(fixed) (sizeof(fixed) / sizeof((fixed)[0]))

#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count, capacity;                                                                    \
    }

/* Makes room for `wanted` items in all. 0 or -ENOMEM. */
#define ARRAY_RESERVE(array, wanted)                                                               \
    ((wanted) <= (array)->capacity                                                                 \
         ? 0                                                                                       \
         : array_grow(&(array)->items, &(array)->capacity, (wanted), sizeof *(array)->items))

/* Appends a value. 0 or -ENOMEM. */
#define ARRAY_PUSH(array, ...)                                                                     \
    ({                                                                                             \
        int pushed_ = ARRAY_RESERVE(array, (array)->count + 1);                                    \
        if (pushed_ == 0) {                                                                        \
            (array)->items[(array)->count] = (__VA_ARGS__);                                        \
            (array)->count++;                                                                      \
        }                                                                                          \
        pushed_;                                                                                   \
    })

/* Declares `item`, a pointer to each item in turn. */
#define ARRAY_EACH(item, array)                                                                    \
    for (__auto_type(item) = (array)->items; (item) && (item) < (array)->items + (array)->count;   \
         (item)++)

/* Keeps, in order, the items for which `condition` holds; `item` points to each in turn. */
#define ARRAY_KEEP(item, array, condition)                                                         \
    do {                                                                                           \
        size_t kept_ = 0;                                                                          \
        ARRAY_EACH (item, array)                                                                   \
            if (condition)                                                                         \
                (array)->items[kept_++] = *(item);                                                 \
        (array)->count = kept_;                                                                    \
    } while (0)

/* Makes `array` hold the items of `source`. 0 or -ENOMEM. */
#define ARRAY_COPY(array, source)                                                                  \
    ({                                                                                             \
        int copied_ = ARRAY_RESERVE(array, (source)->count);                                       \
        (array)->count = copied_ ? 0 : (source)->count;                                            \
        if ((array)->count)                                                                        \
            __builtin_memcpy((array)->items, (source)->items,                                      \
                             (array)->count * sizeof *(array)->items);                             \
        copied_;                                                                                   \
    })

/* Appends `added` items, which is not 0. 0 or -ENOMEM. */
#define ARRAY_APPEND(array, source, added)                                                         \
    ({                                                                                             \
        int appended_ = ARRAY_RESERVE(array, (array)->count + (added));                            \
        if (appended_ == 0) {                                                                      \
            __builtin_memcpy((array)->items + (array)->count, source,                              \
                             (added) * sizeof *(array)->items);                                    \
            (array)->count += (added);                                                             \
        }                                                                                          \
        appended_;                                                                                 \
    })

#define ARRAY_SORT(array, compare)                                                                 \
    ((array)->count ? qsort((array)->items, (array)->count, sizeof *(array)->items, compare)       \
                    : (void)0)

/* What a comparison returns for two numbers, to put the smaller first. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

#define ARRAY_FREE(array)                                                                          \
    (free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

int array_grow(void *items, size_t *capacity, size_t wanted, size_t item_bytes);
