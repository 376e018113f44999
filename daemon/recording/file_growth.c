#include "daemon/recording/file_growth.h"

#include <sys/param.h>

#define MAX_STEPS 16384

/* Joins the steps of the older half in pairs. */
static void coarsen(struct file_growth *growth)
{
    struct growth_step *steps = growth->steps.items;
    size_t count = 0;
    for (size_t i = 0; i < growth->steps.count; i++) {
        uint64_t after_ns = steps[i].after_ns;
        i += i < MAX_STEPS / 2;
        steps[count] = steps[i];
        steps[count++].after_ns = after_ns;
    }
    growth->steps.count = count;
}

void file_growth_observe(struct file_growth *growth, uint64_t now_ns, uint64_t bytes,
                         uint64_t written_ns)
{
    while (growth->steps.count && growth->steps.items[growth->steps.count - 1].bytes > bytes)
        growth->steps.count--;
    if (growth->steps.count == MAX_STEPS)
        coarsen(growth);
    struct growth_step step = {bytes, growth->looked_ns,
                               MAX(growth->looked_ns, MIN(written_ns, now_ns))};
    if (!growth->steps.count || growth->steps.items[growth->steps.count - 1].bytes < bytes)
        ARRAY_PUSH(&growth->steps, step); /* without it, the bytes count to the next step */
    growth->looked_ns = now_ns;
}

uint64_t file_growth_time(const struct file_growth *growth, uint64_t bytes)
{
    size_t low = 0;
    for (size_t high = growth->steps.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (growth->steps.items[middle].bytes < bytes)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == growth->steps.count)
        return growth->looked_ns;
    const struct growth_step *step = &growth->steps.items[low];
    return step->bytes == bytes ? step->written_ns : step->after_ns;
}
