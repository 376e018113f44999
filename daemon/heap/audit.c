/* A pointer to free that the program copied to its heap before the hooks went in leads past them.
 * With any allocator that shows once a sampled address is given out again. With glibc's it also
 * shows in the headers of a block, which is how blocks that are never reused are found out. */
#include "common/base/clock.h"
#include "daemon/heap/hooks.h"

enum {
    AUDITED_BLOCKS = 256,
    /* Bits of the size that precedes a block. */
    PREVIOUS_IN_USE = 1,
    IS_MAPPED = 2,
    FLAG_BITS = 7,
    PADDING_MAX_BYTES = 128,
};

static bool looks_released(const struct process *process, uint64_t address, uint64_t size_bytes)
{
    uint64_t header, next;
    if (!process_peek(process, address - 8, &header, sizeof header))
        return process_image_stands(process);
    uint64_t chunk_bytes = header & ~(uint64_t)FLAG_BITS;
    if (header & IS_MAPPED || chunk_bytes < size_bytes)
        return chunk_bytes < size_bytes;
    /* valloc and pvalloc round up to a page. */
    bool has_grown = chunk_bytes - size_bytes > PADDING_MAX_BYTES && address % PAGE_MIN_BYTES;
    return has_grown || (process_peek(process, address - 8 + chunk_bytes, &next, sizeof next) &&
                         !(next & PREVIOUS_IN_USE));
}

/* 0 unless the agent has it as live, and no thread is resizing it. */
static uint64_t address_of(const struct hooks *hooks, const struct tally_block *block)
{
    uint64_t address = 0;
    process_peek(hooks->process, hooks->memory->blocks_address + block->place * sizeof address,
                 &address, sizeof address);
    bool same = tally_key(hooks->owner, hooks->memory->serials[block->place]) == block->key;
    return same && address % 16 == 0 ? address : 0;
}

void audit_blocks(struct hooks *hooks)
{
    struct tally *tally = &hooks->context->tally;
    uint64_t time_ns = intake_time(hooks->context->intake, clock_now_ns());
    size_t step = tally->blocks.count / AUDITED_BLOCKS + 1;
    for (size_t i = hooks->audit_cursor++ % step;
         hooks->allocator.is_glibc && i < tally->blocks.count; i += step) {
        const struct tally_block *block = &tally->blocks.items[i];
        uint64_t address = tally_owner(block) == hooks->owner ? address_of(hooks, block) : 0;
        if (address && looks_released(hooks->process, address, block->row.size_bytes) &&
            address_of(hooks, block) == address)
            tally_free(tally, block->key, time_ns, true);
    }
}
