/* A stopped thread's vector registers. Any system call clears what SVE adds to them, so a stub
 * cannot leave them alone: it has sigreturn load them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Not in SME's streaming mode, nor while they are longer than VECTOR_RECORDS_BYTES allows. */
bool vectors_can_be_saved(pid_t tid);

/* Writes them to the thread's memory, as the records that end a signal frame. */
bool vectors_save(pid_t tid, uint64_t address, bool with_sve);
