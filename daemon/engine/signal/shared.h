/* The daemon's side of a session's memfd: the control block, the unwind tables and the rings.
 * The target can write to all of it, so nothing that is read back is trusted. */
#pragma once

#include "common/abi/agent.h"
#include "daemon/recording/process.h"

struct shared_table {
    struct image *image;
    uint64_t offset; /* 0 if it did not fit */
};

struct shared {
    struct agent_control *control; /* NULL while there is no memfd */
    int fd;
    uint64_t address;  /* of the control block in the target */
    size_t view_bytes; /* control block and tables */
    size_t used_bytes;
    uint32_t ring_count; /* that the file has room for */
    ARRAY(struct shared_table) tables;
    uint32_t sequence, space_serial, regions_version;
};

/* How much to set aside for a process's tables. Untouched pages cost nothing. */
size_t shared_view_bytes(const struct address_space *space);

/* Makes a memfd for the agent to open, and says in the setup call where that is. */
int shared_create(struct shared *shared, struct agent_call *call);
/* Takes over descriptor `fd` of a thread, which must be a new memfd of the agent's. */
int shared_open(struct shared *shared, const struct process *process, pid_t tid, int fd,
                size_t view_bytes);
/* An agent that is still in the session then ends it by itself, at its next tick. */
void shared_close(struct shared *shared);

/* Shows the agent the code that the process's stacks have passed through. */
void shared_publish(struct shared *shared, const struct process *process);

/* NULL on failure. The mapping is the caller's, of RING_MAPPING_BYTES. */
struct ring *shared_map_ring(struct shared *shared, uint32_t slot);
/* The same for one block of another size, in place of the rings. */
void *shared_map_after(struct shared *shared, size_t bytes);
