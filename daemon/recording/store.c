#include "daemon/recording/store.h"

#include <errno.h>

int store_init(struct store *store, size_t sample_limit)
{
    *store = (struct store){.sample_limit = sample_limit};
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

static uint32_t module_of(struct store *store, struct image *image)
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
    uint32_t module = image ? module_of(store, image) : PROFILE_NONE;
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

static void keep_sample(struct store *store, struct profile_sample sample)
{
    struct profile *profile = &store->profile;
    size_t count = profile->samples.count;
    bool may_grow = count < profile->samples.capacity || store->room == ROOM_PLENTY;
    if (count < store->sample_limit && may_grow && !store->oldest_sample &&
        ARRAY_PUSH(&profile->samples, sample) == 0)
        return;
    if (!count)
        return;
    profile->samples.items[store->oldest_sample] = sample;
    store->oldest_sample = (store->oldest_sample + 1) % count;
}

int store_add(struct store *store, uint32_t thread, const struct address_space *space,
              const struct stack *stack, struct stack_memo *memo, struct profile_sample sample)
{
    enum loss cut = stack->cut;
    sample.node = descend(store, thread, space, stack, memo);
    if (sample.node == PROFILE_NONE) {
        cut = LOSS_MEMORY_CAP;
        uint32_t root = child_of(store, thread, PROFILE_NONE, store->truncated_frame, true);
        if (root == PROFILE_NONE)
            return -ENOMEM;
        if (stack->count)
            sample.node = child_of(store, thread, root, frame_of(store, space, stack->addresses[0]),
                                   store->room != ROOM_NONE);
        if (sample.node == PROFILE_NONE)
            sample.node = root;
    }
    store->profile.nodes.items[sample.node].self_ns +=
        sample.periods * store->profile.recording.period_ns;
    store->profile.recording.sample_count++;
    keep_sample(store, sample);
    return (int)cut;
}
