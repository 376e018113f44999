/* The pprof reader, without gzip in the way. */
#include "common/format/readers.h"
#include "tests/fuzz/profile_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return pprof_recognize(data, size) ? check_import(data, size) : -1;
}
