/* A plugin that allocates and frees through a GOT of its own. */
#include "workload.h"

void *hoard_take(size_t bytes);
void hoard_give_back(void *block);

void *hoard_take(size_t bytes)
{
    void *block = malloc(bytes);
    NO_TAIL_CALL();
    return block;
}

void hoard_give_back(void *block)
{
    free(block);
    NO_TAIL_CALL();
}
