#include "daemon/recording/store.h"

#include <errno.h>

int store_init(struct store *store, size_t sample_limit)
{
    *store = (struct store){.ring.sample_limit = sample_limit};
    store->unsampled_frame =
        profile_intern_label(&store->profile, PROFILE_UNSAMPLED, FUNCTION_SYNTHETIC);
    store->truncated_frame =
        profile_intern_label(&store->profile, PROFILE_TRUNCATED, FUNCTION_SYNTHETIC);
    return store->unsampled_frame == PROFILE_NONE || store->truncated_frame == PROFILE_NONE
               ? -ENOMEM
               : 0;
}

void store_freeze(struct store *store)
{
    map_deinit(&store->module_index);
    for (size_t i = 0; i < LENGTH(store->portion_index); i++)
        map_deinit(&store->portion_index[i]);
    map_deinit(&store->profile.frame_index);
    map_deinit(&store->profile.node_index);
}

void store_deinit(struct store *store)
{
    store_freeze(store);
    image_list_release(&store->images);
    profile_deinit(&store->profile);
}

int image_list_copy(image_list *copy, const image_list *images)
{
    if (ARRAY_RESERVE(copy, images->count) < 0)
        return -ENOMEM;
    ARRAY_EACH (image, images)
        copy->items[copy->count++] = image_hold(*image);
    return 0;
}

void image_list_release(image_list *images)
{
    ARRAY_EACH (image, images)
        image_release(*image);
    ARRAY_FREE(images);
}

uint32_t store_module(struct store *store, struct image *image)
{
    struct profile *profile = &store->profile;
    uint32_t index = map_get(&store->module_index, (uintptr_t)image);
    if (index != MAP_ABSENT)
        return index;
    index = profile->modules.count;
    if (ARRAY_RESERVE(&store->images, (size_t)index + 1) < 0 ||
        ARRAY_RESERVE(&profile->modules, (size_t)index + 1) < 0 ||
        map_put(&store->module_index, (uintptr_t)image, index) < 0)
        return PROFILE_NONE;
    store->images.items[store->images.count++] = image_hold(image);
    profile->modules.items[profile->modules.count++] = (struct profile_module){
        string_pool_intern(&profile->strings, image->path),
        image->module ? string_pool_intern(&profile->strings, module_build_id(image->module)) : 0};
    return index;
}

static uint32_t frame_of(struct store *store, const struct address_space *space, uint64_t address)
{
    const struct mapping *mapping = address_space_find(space, address);
    struct image *image = !mapping ? NULL : mapping->generated ? space->generated : mapping->image;
    uint32_t module = image ? store_module(store, image) : PROFILE_NONE;
    if (module != PROFILE_NONE && !mapping->generated)
        address -= mapping->bias;
    return store->room == ROOM_NONE ? profile_find_frame(&store->profile, module, address)
                                    : profile_intern_frame(&store->profile, module, address);
}

static uint32_t child_of(struct store *store, uint32_t thread, uint32_t parent, uint32_t frame,
                         bool may_add)
{
    if (frame == PROFILE_NONE)
        return PROFILE_NONE;
    return may_add ? profile_intern_node(&store->profile, thread, parent, frame)
                   : profile_find_node(&store->profile, thread, parent, frame);
}

uint32_t store_shared_frames(const struct stack *stack, const struct stack_memo *memo)
{
    uint32_t shared = 0;
    if (memo && stack->cut == LOSS_NONE)
        while (shared < stack->count && shared < memo->entries.count &&
               memo->entries.items[shared].address == stack->addresses[stack->count - 1 - shared])
            shared++;
    return shared;
}

/* The node of a stack's leaf, or PROFILE_NONE if there is no room for it. */
static uint32_t descend(struct store *store, uint32_t thread, const struct address_space *space,
                        const struct stack *stack, struct stack_memo *memo)
{
    uint32_t depth = store_shared_frames(stack, memo);
    uint32_t node = depth ? memo->entries.items[depth - 1].node : PROFILE_NONE;
    if (stack->cut != LOSS_NONE) {
        node = child_of(store, thread, node, store->truncated_frame, true);
        if (node == PROFILE_NONE)
            return node;
    }
    if (stack->cut != LOSS_NONE || (memo && ARRAY_RESERVE(&memo->entries, stack->count) < 0))
        memo = NULL;
    for (; depth < stack->count; depth++) {
        uint64_t address = stack->addresses[stack->count - 1 - depth];
        node = child_of(store, thread, node, frame_of(store, space, address),
                        store->room == ROOM_PLENTY);
        if (node == PROFILE_NONE)
            break;
        if (memo)
            memo->entries.items[depth] = (struct stack_memo_entry){address, node};
    }
    if (memo)
        memo->entries.count = depth;
    for (uint32_t i = 0; depth == stack->count && i < stack->inner_count; i++) {
        node = child_of(store, thread, node, stack->inner_frames[i], store->room == ROOM_PLENTY);
        if (node == PROFILE_NONE)
            break;
    }
    return node;
}

void store_keep(struct store *store, enum timed_kind kind, const void *row)
{
    store->ring.cramped = store->room != ROOM_PLENTY;
    timed_ring_add(&store->ring, &store->profile, kind, row);
}

void store_add_portion(struct store *store, struct profile_portion portion)
{
    struct profile *profile = &store->profile;
    struct map *index = &store->portion_index[portion.state];
    uint32_t row = map_get(index, map_key(portion.node, portion.labels));
    if (row == MAP_ABSENT && store->room != ROOM_PLENTY) {
        portion.labels = 0;
        row = map_get(index, map_key(portion.node, 0));
    }
    if (row != MAP_ABSENT)
        profile->portions.items[row].time_ns += portion.time_ns;
    else if (portion.time_ns && (portion.labels || portion.state != STATE_RUNNING) &&
             ARRAY_PUSH(&profile->portions, portion) == 0)
        map_put(index, map_key(portion.node, portion.labels), profile->portions.count - 1);
}

int store_locate(struct store *store, uint32_t thread, const struct address_space *space,
                 const struct stack *stack, struct stack_memo *memo, uint32_t *node)
{
    *node = descend(store, thread, space, stack, memo);
    if (*node != PROFILE_NONE)
        return (int)stack->cut;
    uint32_t root = child_of(store, thread, PROFILE_NONE, store->truncated_frame, true);
    if (root == PROFILE_NONE)
        return -ENOMEM;
    if (stack->count)
        *node = child_of(store, thread, root, frame_of(store, space, stack->addresses[0]),
                         store->room != ROOM_NONE);
    if (*node == PROFILE_NONE)
        *node = root;
    return LOSS_MEMORY_CAP;
}

int store_add(struct store *store, uint32_t thread, const struct address_space *space,
              const struct stack *stack, struct stack_memo *memo, struct profile_sample sample)
{
    int cut = store_locate(store, thread, space, stack, memo, &sample.node);
    if (cut < 0)
        return cut;
    uint64_t time_ns = sample.periods * store->profile.recording.period_ns;
    store->profile.nodes.items[sample.node].self_ns += time_ns;
    store->profile.recording.sample_count++;
    store->last_node = sample.node;
    if (sample.labels)
        store_add_portion(
            store, (struct profile_portion){sample.node, sample.labels, STATE_RUNNING, time_ns});
    store_keep(store, TIMED_SAMPLE, &sample);
    return cut;
}
