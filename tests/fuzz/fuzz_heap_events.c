/* Any records in the rings of the heap hooks, read as the collector reads them. The input is a row
 * of (ring, length in words, bytes); a length of 0 stands for a drain. */
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/heap/hooks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void feed(struct hooks *hooks, const uint8_t *data, size_t size)
{
    while (size >= 2) {
        struct ring *ring = &hooks->memory->rings[data[0] % HEAP_RING_COUNT].ring;
        size_t room, bytes = MIN((size_t)data[1] * 8, (size - 2) & -8);
        struct ring_header *record = ring_reserve(ring, &room);
        if (bytes && bytes <= room) {
            memcpy(record, data + 2, bytes);
            ring_commit(ring, record, bytes);
        } else {
            events_drain(hooks);
        }
        data += 2 + bytes;
        size -= 2 + bytes;
    }
    events_drain(hooks);
}

static void check(const struct tally *tally)
{
    struct profile copy = {0};
    if (tally_copy(tally, true, &copy) < 0)
        abort();
    ARRAY_EACH (row, &copy.allocations)
        if (row->freed_ns || row->node >= tally->store->profile.nodes.count ||
            row->weight_bytes < row->size_bytes)
            abort();
    profile_deinit(&copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct module_cache *modules;
    static struct heap_shared *memory;
    struct store store;
    struct books books = {0};
    struct intake intake;
    struct process *process;
    if (!modules &&
        (module_cache_create(&modules) < 0 || !(memory = aligned_alloc(64, HEAP_SHARED_BYTES))))
        abort();
    struct process_context processes = {access_self(), modules, &books, &store.profile.strings};
    if (store_init(&store, 1000) < 0 || intake_init(&intake, &store, &books, 0) < 0 ||
        process_create(&processes, getpid(), NULL, true, &process) < 0 ||
        !(process->space = address_space_create(modules)))
        abort();
    memset(memory, 0, offsetof(struct heap_shared, patches));
    for (int i = 0; i < HEAP_RING_COUNT; i++)
        memset(&memory->rings[i].ring, 0, offsetof(struct ring, data));
    struct hooks_context context = {.intake = &intake, .tally.store = &store};
    struct hooks *hooks = hooks_create(&context, process, 1);
    hooks->memory = memory;
    feed(hooks, data, size);
    intake_deinit(&intake);
    check(&context.tally);
    hooks->memory = NULL;
    hooks_destroy(hooks);
    tally_deinit(&context.tally);
    process_destroy(process);
    books_deinit(&books);
    store_deinit(&store);
    return 0;
}
