#include "daemon/wall/glimpse.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include ARCH_HEADER(daemon/wall/glimpse)

#define DELAY_NS (100 * NS_PER_US)
enum {
    STACK_BYTES = 63 << 10, /* a record is under 64 KB */
    RING_BYTES = 64 << 10,  /* a whole number of pages of any size, and room for just one */
};

struct glimpse {
    struct perf_event_mmap_page head;
};

struct record {
    struct perf_event_header header;
    uint64_t abi, registers[REGISTER_COUNT], stack_room;
    char stack[STACK_BYTES];
    uint64_t stack_bytes;
};

static int open_event(pid_t tid, bool user_only)
{
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof event,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = DELAY_NS,
                                    .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                                    .disabled = true,
                                    .exclude_kernel = user_only,
                                    .sample_regs_user = GLIMPSE_REGISTERS,
                                    .sample_stack_user = STACK_BYTES};
    return (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

/* The mapping holds the event, which turns itself off after one sample. */
struct glimpse *glimpse_create(pid_t tid)
{
    AUTO_CLOSE int fd = open_event(tid, false);
    if (fd < 0)
        fd = open_event(tid, true);
    struct glimpse *glimpse =
        mmap(NULL, getpagesize() + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (glimpse == MAP_FAILED)
        return NULL;
    if (ioctl(fd, PERF_EVENT_IOC_REFRESH, 1) < 0)
        glimpse_destroy(TAKE(glimpse));
    return glimpse;
}

void glimpse_destroy(struct glimpse *glimpse)
{
    if (glimpse)
        munmap(glimpse, getpagesize() + RING_BYTES);
}

bool glimpse_read(const struct glimpse *glimpse, struct registers *registers,
                  struct walk_memory *stack)
{
    const char *ring = (const char *)glimpse + glimpse->head.data_offset;
    uint64_t end = __atomic_load_n(&glimpse->head.data_head, __ATOMIC_ACQUIRE);
    for (uint64_t at = 0; at < end && at + sizeof(struct record) <= RING_BYTES;) {
        const struct record *record = (const void *)(ring + at);
        at += record->header.size;
        if (record->header.type != PERF_RECORD_SAMPLE || record->header.size != sizeof *record)
            continue;
        *registers = glimpse_registers(record->registers);
        uint64_t sp = registers->value[REGISTER_SP];
        *stack = (struct walk_memory){sp, sp + record->stack_bytes, (uintptr_t)record->stack - sp};
        return true;
    }
    return false;
}
