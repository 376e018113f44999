/* Opens a path that someone else chose. */
#pragma once

#define SAFE_OPEN_OWN_ROOT (-1)

/* A descriptor for reading, or a negative errno. Only a regular file is opened, so a FIFO cannot
 * block the caller nor a device act. With a `root`, no link or `..` leads out of that directory. */
int safe_open(int root, const char *path);

/* The same for an O_PATH descriptor, of any kind of file. */
int safe_open_path(int root, const char *path);

/* Opens for reading the regular file that an O_PATH descriptor stands for. */
int safe_reopen(int located);
