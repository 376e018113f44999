#include "daemon/engine/signal/record_reader.h"

#include <string.h>

bool record_read(const void *record, size_t bytes, struct raw_sample *sample)
{
    struct sample_record head;
    if (bytes < sizeof head)
        return false;
    memcpy(&head, record, sizeof head);
    atomic_signal_fence(memory_order_seq_cst); /* what is checked is this copy */
    const char *next = (const char *)record + sizeof head;
    size_t left = bytes - sizeof head, address_bytes = head.address_count * sizeof(uint64_t);
    if (!head.periods || head.address_count > STACK_MAX_FRAMES || address_bytes > left ||
        head.end > WALK_COMPLEX)
        return false;
    *sample = (struct raw_sample){head.unix_ns, head.periods, (const void *)next,
                                  head.address_count, head.end};
    next += address_bytes;
    left -= address_bytes;
    if (head.end != WALK_UNKNOWN_PC && head.end != WALK_COMPLEX)
        return left == 0;
    if (left < sizeof sample->copy)
        return false;
    memcpy(&sample->copy, next, sizeof sample->copy);
    atomic_signal_fence(memory_order_seq_cst);
    sample->stack = next + sizeof sample->copy;
    return sample->copy.bytes == left - sizeof sample->copy;
}
