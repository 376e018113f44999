/* A ring that the target has filled with anything, read as the collector reads it, with stacks
 * finished against this program's own code. */
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "daemon/engine/signal/record_reader.h"
#include "daemon/recording/intake.h"

static struct ring ring;
static struct address_space *space;
static struct complex_stepper *stepper;
static struct stack stack;

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(int *argc, char ***argv) /* NOLINT(readability-non-const-parameter) */
{
    (void)argc, (void)argv;
    static struct module_cache *cache;
    struct procfs_text text = {0};
    struct maps_entry entry;
    int dir = procfs_open(getpid());
    if (module_cache_create(&cache) < 0 || complex_stepper_create(&stepper) < 0 ||
        procfs_read(dir, "maps", &text) < 0 || !(space = address_space_create(cache)))
        abort();
    for (char *cursor = text.items; maps_next(&cursor, &entry);)
        if (entry.access[2] == 'x' && address_space_add(space, dir, &entry, NULL) < 0)
            abort();
    address_space_seal(space, getauxval(AT_ENTRY));
    ARRAY_EACH (mapping, &space->mappings) {
        if (mapping->has_elf)
            module_load_rows(mapping->image->module);
        address_space_use(space, mapping);
    }
    procfs_text_deinit(&text);
    return 0;
}

/* A word whose top byte is 0xc0 + N stands for an address in mapping N, which no input could guess.
 */
static void relocate(uint64_t *words, size_t count)
{
    for (uint64_t *word = words; word < words + count; word++) {
        if (*word >> 62 != 3)
            continue;
        const struct mapping *mapping =
            &space->mappings.items[(*word >> 56 & 63) % space->mappings.count];
        *word = mapping->start + (uint32_t)*word % (mapping->end - mapping->start);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 1 + offsetof(struct ring, data) || size > RING_BYTES / 2)
        return 0;
    memset(&ring, 0, offsetof(struct ring, data));
    if (data[0] % 4 == 0) {
        memcpy(&ring, data + 1, size - 1);
    } else { /* the frame of a record is right, so that its contents are reached */
        size_t room, bytes = (size - 1) & -8;
        struct sample_record *record = memcpy(ring_reserve(&ring, &room), data + 1, bytes);
        relocate(record->addresses, (bytes - sizeof *record) / 8);
        size_t used = sizeof *record + 8 * record->address_count + sizeof(struct stack_copy);
        if (data[0] % 4 > 1 && used <= bytes)
            ((struct stack_copy *)(record->addresses + record->address_count))->bytes =
                bytes - used;
        ring_commit(&ring, &record->header, bytes);
    }

    struct store store;
    struct ring_reader reader = {0};
    if (store_init(&store, 4) < 0)
        abort();
    uint32_t bytes;
    for (const void *record; (record = ring_peek(&ring, &reader, &bytes));
         ring_consume(&ring, &reader, bytes)) {
        struct raw_sample sample;
        if (!record_read(record, bytes, &sample))
            continue;
        finish_stack(stepper, space, &sample, &stack);
        if (stack.count > STACK_MAX_FRAMES ||
            store_add(&store, 0, space, &stack, NULL, (struct profile_sample){.periods = 1}) < 0)
            abort();
    }
    store_deinit(&store);
    return 0;
}
