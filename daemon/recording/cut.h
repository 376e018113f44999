/* Ends a window of a running recording, and begins the next at the same instant.
 *
 * The store and the books are replaced by empty ones, so that nothing piles up over the windows.
 * The engine and the target notice nothing. Whoever keeps an id of the old ones has it translated
 * here, which enters what it stands for into the new ones, without its figures. Collector thread
 * only. */
#pragma once

#include "daemon/recording/store.h"

struct cut {
    struct store *store, old_store;
    struct books *books, old_books;
    uint64_t elapsed_ns; /* the old window's length, by which the profile's clock goes back */
    uint32_t *records, *accounts, *nodes; /* the new id of each old one, plus 1; 0 until needed */
    ARRAY(uint32_t) path;
};

/* Puts an empty store and empty books, with room for every account, in the place of these. After
 * -ENOMEM they are as they were. Call cut_deinit in either case. */
int cut_init(struct cut *cut, struct store *store, struct books *books);
void cut_deinit(struct cut *cut);

/* These cannot fail. PROFILE_NONE stays what it is. */
uint32_t cut_record(struct cut *cut, uint32_t record);
uint32_t cut_account(struct cut *cut, uint32_t account);

/* When memory is short, these give the empty string and PROFILE_NONE. */
uint32_t cut_string(struct cut *cut, uint32_t string);
uint32_t cut_node(struct cut *cut, uint32_t node);

/* A time of the old profile: 0 if it is past. */
static inline uint64_t cut_time(const struct cut *cut, uint64_t time_ns)
{
    return time_ns > cut->elapsed_ns ? time_ns - cut->elapsed_ns : 0;
}
