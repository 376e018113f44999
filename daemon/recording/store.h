/* Adds stacks to a recording's call tree, within the memory that it is allowed. Frames stay
 * addresses here; they are named when a snapshot is taken. One thread at a time. */
#pragma once

#include "daemon/recording/process.h"
#include "daemon/recording/sample.h"
#include "daemon/recording/timed_ring.h"

typedef ARRAY(struct image *) image_list;

enum store_room {
    ROOM_PLENTY,
    ROOM_FOR_LEAVES, /* a new stack keeps only its leaf, under [truncated] */
    ROOM_NONE,       /* not even that */
};

struct store {
    struct profile profile;
    image_list images; /* of the profile's modules */
    struct map module_index, portion_index[STATE_BLOCKED + 1];
    uint32_t unsampled_frame, truncated_frame;
    uint32_t last_node; /* of the sample that was last added */
    enum store_room room;
    struct timed_ring ring;
};

int store_init(struct store *store, size_t sample_limit);
void store_deinit(struct store *store);
/* Frees what only adding needs. */
void store_freeze(struct store *store);

/* `memo` may be NULL; otherwise it is of this thread and this address space. Returns the cut
 * that the stack was stored with, or a negative errno. */
int store_add(struct store *store, uint32_t thread, const struct address_space *space,
              const struct stack *stack, struct stack_memo *memo, struct profile_sample sample);

/* The same, but it only finds or adds the stack's node, and charges nothing. */
int store_locate(struct store *store, uint32_t thread, const struct address_space *space,
                 const struct stack *stack, struct stack_memo *memo, uint32_t *node);

/* Adds to the time of a node, state and set of labels. Near the memory cap, a new combination
 * loses its labels. store_add does this itself for a sample that has labels. */
void store_add_portion(struct store *store, struct profile_portion portion);

/* Adds a row, of the type that `kind` names, to the ring. */
void store_keep(struct store *store, enum timed_kind kind, const void *row);

/* The profile's module for an image; PROFILE_NONE when memory is short. */
uint32_t store_module(struct store *store, struct image *image);

/* How many frames, from the root, a stack shares with the memo. */
uint32_t store_shared_frames(const struct stack *stack, const struct stack_memo *memo);

/* Holds each image once more; image_list_release undoes that. */
int image_list_copy(image_list *copy, const image_list *images);
void image_list_release(image_list *images);
