/* Parses /proc/PID/maps. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct maps_entry {
    uint64_t start, end, offset, device, inode;
    char access[5];   /* as "r-xp" */
    const char *path; /* points into the text; "" for anonymous memory */
};

/* Parses the line at `*cursor`, ends it with a NUL, and moves on. False at the end. */
bool maps_next(char **cursor, struct maps_entry *entry);
