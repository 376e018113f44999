#include "daemon/engine/signal/placement.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/hash.h"
#include ARCH_HEADER(common/symbols/machine)

enum {
    PROGRAM_HEADERS_MAX = 32
};
/* A stub that a killed profd left may not have run yet. */
#define STUB_LIFE_NS (5 * NS_PER_S)

extern const char agent_image[], agent_image_end[];

static struct agent_header own_header(void)
{
    struct agent_header header;
    memcpy(&header, agent_image, sizeof header);
    header.build = hash_bytes(agent_image, agent_image_end - agent_image);
    return header;
}

bool placement_read_notice(const struct process *process, const struct placement *placement,
                           struct agent_notice *notice)
{
    return process_peek(process, placement->base + AGENT_TEXT_BYTES, notice, sizeof *notice) &&
           notice->mapped == 1;
}

void placement_forbid_syscalls(const struct process *process, const struct placement *placement)
{
    process_poke_byte(
        process, placement->base + AGENT_TEXT_BYTES + offsetof(struct agent_notice, no_syscalls),
        true);
}

static void consider_agent(const struct process *process, const struct maps_entry *entry,
                           struct placement *placement)
{
    struct agent_header header;
    struct agent_notice notice;

    if (!process_peek(process, entry->start, &header, sizeof header))
        return;
    /* The notice follows the code, whose size differs between builds. */
    bool has_notice =
        process_peek(process, entry->end, &notice, sizeof notice) && notice.mapped == 1;
    bool has_state = has_notice && entry->end - entry->start == AGENT_TEXT_BYTES;
    bool active = has_notice && notice.signal;
    if (header.magic == AGENT_MAGIC && header.build != own_header().build) {
        /* Each agent evicts the one before, so at most one is active. */
        if (!placement->other_evict || active)
            placement->other_evict = entry->start + header.evict_offset;
    } else if (has_state && placement->state != PLACEMENT_LOADED &&
               (header.magic == AGENT_MAGIC || !header.magic)) {
        placement->state = header.magic ? PLACEMENT_LOADED : PLACEMENT_BLANK;
        placement->base = entry->start;
    }
}

static uint64_t vdso_clock_offset(void)
{
    void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *function = vdso ? dlsym(vdso, MACHINE_VDSO_CLOCK) : NULL;
    return function ? (uintptr_t)function - getauxval(AT_SYSINFO_EHDR) : 0;
}

int placement_survey(struct process *process, struct placement *placement)
{
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    int result = process_read_maps(process, &text);
    uint64_t random = 0, gap_start = 0, gap_bytes = 0, previous_end = 0;
    if (result < 0 || getrandom(&random, sizeof random, 0) < 0)
        return result < 0 ? result : -errno;
    *placement = (struct placement){0};
    struct maps_entry entry;
    for (char *cursor = text.items;
         maps_next(&cursor, &entry) && entry.start < MACHINE_USER_SPACE_END;
         previous_end = entry.end) {
        if (!strcmp(entry.path, "[vdso]") && vdso_clock_offset())
            placement->clock_gettime = entry.start + vdso_clock_offset();
        else if (!strcmp(entry.access, "r-xp") && !entry.path[0])
            consider_agent(process, &entry, placement);
        if (previous_end && entry.start > previous_end && entry.start - previous_end > gap_bytes) {
            gap_start = previous_end;
            gap_bytes = entry.start - previous_end;
        }
    }
    /* Far from both the heap, which grows up, and the mappings, which grow down. */
    if (placement->state == PLACEMENT_NONE)
        placement->base =
            (gap_start + gap_bytes / 2 + random % (gap_bytes / 4 + 1)) & -PAGE_MAX_BYTES;
    return 0;
}

/* The largest stub that fits at the end of `spare`, over zeros or over a stub that is done with. */
static size_t fit_stub(pid_t tid, const char *spare, size_t spare_bytes)
{
    size_t zeros = 0;
    while (zeros < spare_bytes && !spare[spare_bytes - 1 - zeros])
        zeros++;
    for (size_t bytes = spare_bytes & -8; bytes >= hijack_stub_bytes(); bytes -= 8) {
        pid_t last_tid;
        uint64_t written_ns;
        if (hijack_is_stub(spare + spare_bytes - bytes, &last_tid, &written_ns))
            return last_tid == tid || clock_now_ns() - written_ns > STUB_LIFE_NS ? bytes : 0;
        if (bytes <= zeros)
            return bytes;
    }
    return 0;
}

/* The rest of the last page of an image's code. The vDSO has its section headers there. */
static bool find_in_image(const struct process *process, pid_t tid, uint64_t image,
                          struct errand *errand)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[PROGRAM_HEADERS_MAX];
    if (!image || !process_peek(process, image, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > PROGRAM_HEADERS_MAX ||
        !process_peek(process, image + header.e_phoff, segments, header.e_phnum * sizeof *segments))
        return false;
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        uint64_t end = (header.e_type == ET_DYN ? image : 0) + segment->p_vaddr + segment->p_memsz;
        const struct mapping *mapping = address_space_find(process->space, end - 1);
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) || !mapping ||
            mapping->end - end >= 2 * (uint64_t)getpagesize())
            continue;
        char spare[AGENT_STUB_BYTES];
        size_t bytes = mapping->end - end < sizeof spare ? mapping->end - end : sizeof spare;
        errand->stub_bytes = process_peek(process, mapping->end - bytes, spare, bytes)
                                 ? fit_stub(tid, spare, bytes)
                                 : 0;
        errand->stub = mapping->end - errand->stub_bytes;
        if (errand->stub_bytes)
            return true;
    }
    return false;
}

int placement_find_padding(const struct process *process, pid_t tid, struct errand *errand)
{
    /* None of these can be unloaded. */
    static const uint64_t images[] = {AT_SYSINFO_EHDR, AT_BASE, AT_PHDR};
    for (size_t i = 0; i < LENGTH(images); i++)
        if (find_in_image(process, tid, procfs_auxv(process->view, images[i]) & -PAGE_MIN_BYTES,
                          errand))
            return 0;
    return -ENOSPC;
}

int placement_load(struct placement *placement, const struct stopped_thread *thread)
{
    struct agent_header header = own_header();
    /* The header last, since it says that the rest is there. */
    int result = hijack_write(thread, placement->base + sizeof header, agent_image + sizeof header,
                              agent_image_end - agent_image - sizeof header);
    if (result == 0)
        result = hijack_write(thread, placement->base, &header, sizeof header);
    if (result == 0)
        placement->state = PLACEMENT_LOADED;
    return result;
}

uint64_t placement_entry(const struct placement *placement)
{
    return placement->base + ((const struct agent_header *)(const void *)agent_image)->call_offset;
}
