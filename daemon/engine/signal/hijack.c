#include "daemon/engine/signal/hijack.h"

#include <errno.h>
#include <unistd.h>

int hijack_write(const struct stopped_thread *thread, uint64_t address, const void *bytes,
                 size_t count)
{
    ssize_t written = pwrite(thread->process->memory, bytes, count, (off_t)address);
    if (written == (ssize_t)count)
        return 0;
    if (!process_image_stands(thread->process))
        return -ESRCH;
    /* With proc_mem.force_override, only a tracer writes to read-only pages. */
    tracer_poke(thread->tracer, thread->tid, address, bytes, count);
    return 0;
}

uint64_t hijack_resume_pc(const struct stopped_thread *thread)
{
    struct {
        uint32_t version, flags;
        uint64_t start, length, abort;
    } section;
    uint64_t pc = hijack_pc(thread), current = 0;
    bool inside =
        thread->stop->rseq_area &&
        process_peek(thread->process, thread->stop->rseq_area + 8, &current, sizeof current) &&
        current && process_peek(thread->process, current, &section, sizeof section) &&
        pc - section.start < section.length;
    return inside ? section.abort : pc;
}
