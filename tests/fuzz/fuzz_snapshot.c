/* The snapshot decoder. */
#include "common/profile/snapshot.h"
#include "tests/fuzz/profile_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return snapshot_recognize(data, size) ? check_import(data, size) : -1;
}
