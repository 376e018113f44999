/* Usage: rows FILE
 * Prints the CPU nanoseconds that profd takes to build the file's unwind rows, the bytes that it
 * then holds, and the nanoseconds that libdw takes to yield the same rules. */
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/symbols/module_private.h"

static void walk_with_libdw(const struct module *module)
{
    const struct cfi *own = &module->unwind.cfi;
    Dwarf_CFI *cfi = dwarf_getcfi_elf(elf_begin(module->file.fd, ELF_C_READ_MMAP, NULL));
    ARRAY_EACH (function, &own->functions) {
        Dwarf_Addr address = cfi_function_start(own, function), end = address + function->bytes;
        for (Dwarf_Frame *frame; address < end && dwarf_cfi_addrframe(cfi, address, &frame) == 0;
             free(frame))
            dwarf_frame_info(frame, NULL, &address, NULL);
    }
}

int main(int argc, char **argv)
{
    struct module *module;
    uint64_t start_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (argc != 2 || module_open(open(argv[1], O_RDONLY), argv[1], &module, NULL) < 0)
        return 1;
    module_load_rows(module);
    uint64_t middle_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    walk_with_libdw(module);
    printf("%" PRIu64 " %zu %" PRIu64 "\n", middle_ns - start_ns, module_bytes(module),
           clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - middle_ns);
    return 0;
}
