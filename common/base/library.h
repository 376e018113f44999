/* For libraries that are loaded with dlopen, so that a start that needs none does not pay for them.
 */
#pragma once

#include <dlfcn.h>

/* The function, with the type that the library's header gives it. */
#define LOOK_UP(library, name) ((__typeof__(&(name)))dlsym(library, #name))
