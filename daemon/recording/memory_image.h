/* Rebuilds an ELF file from what a process has mapped of it, for a file that was deleted: only a
 * privileged process can still open that. What is never mapped is lost, the full symbol table
 * included; unwind data, exported names and the build id remain. */
#pragma once

#include "daemon/target/maps.h"

/* A descriptor of the copy, or a negative errno. `entry` is one of the file's mappings in the
 * process in `dir`. */
int memory_image_create(int dir, const struct maps_entry *entry);
