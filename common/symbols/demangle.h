/* Readable names for symbols: C++ and Rust are demangled by libiberty. */
#pragma once

/* Each returns text to be freed, or NULL when memory is short. A symbol that is not mangled, or
 * that would grow past 64 KiB, is taken as it stands. */

/* With template arguments and parameters: std::vector<int>::push_back(int const&) */
char *demangle_full(const char *symbol);

/* Without them, and without the suffixes of compiler-made copies: std::vector::push_back */
char *demangle_short(const char *symbol);

/* The same for a name from DWARF, which may have template arguments without being mangled. */
char *demangle_short_source(const char *name);
