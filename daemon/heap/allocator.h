/* The library that a target gets its malloc from, and what of it is to be hooked. */
#pragma once

#include "common/abi/heap.h"
#include "daemon/heap/loader.h"

/* An entry of its symbol table, from which the loader binds later calls. */
struct allocator_symbol {
    enum heap_function function;
    struct heap_patch patch; /* but for `from` and `to` */
};

struct allocator {
    char name[64];
    uint64_t bias;
    uint64_t real[HEAP_FUNCTION_COUNT]; /* 0 for one that is not hooked, or is another's alias */
    uint64_t inner_start, inner_bytes;  /* as in heap_settings */
    ARRAY(struct allocator_symbol) symbols;
    bool is_glibc;
    bool hides_new; /* it has an operator new that cannot be hooked */
};

/* -EAGAIN if no library has a malloc; otherwise a failure says why it cannot be hooked. */
int allocator_find(const struct libraries *libraries, struct allocator *allocator,
                   struct error *error);
void allocator_deinit(struct allocator *allocator);
