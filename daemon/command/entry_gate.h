/* Holds a command at its entry point, after its libraries are loaded, so that the heap hooks can
 * go in before the program's own code runs.
 *
 * At the exec, the entry point in the auxiliary vector is changed to a loop in spare executable
 * bytes. That waits for the vector to be restored, and restores it itself after two seconds. So the
 * command runs also if profd is killed, and nothing traces it meanwhile. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Zeroed when it holds nothing. */
struct entry_gate {
    pid_t pid;
    int memory;
    uint64_t word, entry, code; /* addresses in the command; `code` is 0 while nothing is changed */
};

/* Before a child execs `file`. Does nothing where tracing the exec could change its privileges. */
void entry_gate_watch(struct entry_gate *gate, pid_t pid, const char *file);
/* On the same thread, once the child is free to exec. Returns when it has, or has ended. */
void entry_gate_close(struct entry_gate *gate);
void entry_gate_open(struct entry_gate *gate);
