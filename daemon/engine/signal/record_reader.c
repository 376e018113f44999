#include "daemon/engine/signal/record_reader.h"

#include <string.h>
#include <sys/param.h>

void record_drain(struct ring *ring, struct ring_reader *reader, struct intake *intake,
                  record_taker *take, void *context)
{
    const void *record;
    uint32_t bytes;
    /* Bounded, since the target may be writing as fast as this reads. */
    size_t read = 0;
    for (; read < RING_BYTES && (record = ring_peek(ring, reader, &bytes)); read += bytes) {
        reader->damage_count += !take(context, record, bytes);
        ring_consume(ring, reader, bytes);
    }
    intake->drained_bytes = MAX(intake->drained_bytes, read);
}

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
