/* Rebuilds an ELF file from what a process has mapped of it, for a file that was deleted: only a
 * privileged process can still open that. What is never mapped is lost, the full symbol table
 * included; unwind data, exported names and the build id remain. */
#pragma once

#include "common/symbols/module.h"
#include "daemon/target/maps.h"

/* `entry` is one of the file's mappings in the process in `dir`. Only the headers and the dynamic
 * symbols are copied here, and the rest when the module's rows are loaded: have that done soon,
 * while the process still has it. 0 or a negative errno. */
int memory_image_open(int dir, const struct maps_entry *entry, struct module **module);
