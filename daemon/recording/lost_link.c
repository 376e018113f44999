#include "daemon/recording/lost_link.h"

#include "common/base/cleanup.h"
#include "common/base/hash.h"
#include "common/symbols/instruction.h"
#include "common/symbols/module_private.h"
#include "common/symbols/plt_stubs.h"

enum {
    CALL_BYTES = 4,
    CALLER_MAX_STEPS = 20000,
    LEAF_MAX_STEPS = 100,
    SCAN_MAX_BYTES = 16 << 20,
    KEPT_MAX = 4096,
};

struct search {
    const struct process *process;
    uint64_t pc;
    struct code_reader code;
    struct map leads; /* by a call's target, whether that leads to `pc` */
    struct lost_links links;
};

typedef ARRAY(uint64_t) address_list;

static const struct mapping *code_mapping(const struct search *search, uint64_t address)
{
    const struct mapping *mapping = address_space_find(search->process->space, address);
    return mapping && mapping->has_elf ? mapping : NULL;
}

/* Where the stub of a procedure linkage table goes; 0 for other code. */
static uint64_t through_stub(const struct search *search, const struct mapping *mapping,
                             uint64_t address)
{
    const struct elf_file *file = &mapping->image->module->file;
    const Elf64_Shdr *section = elf_file_section(file, ".plt");
    address -= mapping->bias;
    uint64_t target = 0, slot = section && address - section->sh_addr < section->sh_size
                                    ? plt_stubs_slot(file, section, address)
                                    : 0;
    if (slot)
        process_peek(search->process, slot + mapping->bias, &target, sizeof target);
    return target;
}

static bool decode(struct search *search, uint64_t address, struct instruction *step)
{
    const struct mapping *mapping = code_mapping(search, address);
    if (!mapping)
        return false;
    if (search->code.file != &mapping->image->module->file)
        search->code = (struct code_reader){&mapping->image->module->file};
    if (!instruction_decode(&search->code, address - mapping->bias, step))
        return false;
    if (step->target)
        step->target += mapping->bias;
    else if (step->control == CONTROL_JUMP)
        step->target = through_stub(search, mapping, address);
    return true;
}

/* Follows branches and tail calls, but no calls; with `calls`, it notes where those are. Returns
 * whether that passes `pc`. */
static bool explore(struct search *search, uint64_t start, int steps, address_list *calls)
{
    AUTO(map_deinit) struct map seen = {0};
    address_list pending = {0};
    struct instruction step;
    for (uint64_t address = start; address && steps-- > 0;) {
        bool goes_on = map_get(&seen, address) == MAP_ABSENT && map_put(&seen, address, 0) == 0 &&
                       decode(search, address, &step);
        if (goes_on && step.target)
            (void)(step.control != CONTROL_CALL ? ARRAY_PUSH(&pending, step.target)
                   : calls                      ? ARRAY_PUSH(calls, address)
                                                : 0);
        goes_on = goes_on && (step.control == CONTROL_NEXT || step.control == CONTROL_BRANCH ||
                              (step.control == CONTROL_CALL && calls));
        address = goes_on         ? address + step.bytes
                  : pending.count ? pending.items[--pending.count]
                                  : 0;
    }
    ARRAY_FREE(&pending);
    return map_get(&seen, search->pc) != MAP_ABSENT;
}

static void try_call(struct search *search, uint64_t address, uint64_t target)
{
    uint32_t leads = map_get(&search->leads, target);
    if (leads == MAP_ABSENT) {
        leads = explore(search, target, LEAF_MAX_STEPS, NULL);
        map_put(&search->leads, target, leads);
    }
    if (leads && search->links.count++ < LOST_LINK_MAX)
        search->links.addresses[search->links.count - 1] = address + CALL_BYTES;
}

static void search_function(struct search *search, uint64_t start)
{
    address_list calls = {0};
    struct instruction call;
    explore(search, start, CALLER_MAX_STEPS, &calls);
    ARRAY_EACH (address, &calls)
        if (decode(search, *address, &call))
            try_call(search, *address, call.target);
    ARRAY_FREE(&calls);
}

static uint64_t function_of(const struct process *process, uint64_t address)
{
    const struct mapping *mapping = address_space_find(process->space, address);
    uint64_t start =
        mapping && mapping->has_elf && module_rows(mapping->image->module)
            ? unwind_data_function_start(&mapping->image->module->unwind, address - mapping->bias)
            : 0;
    return start ? start + mapping->bias : 0;
}

bool lost_link_same_function(const struct process *process, uint64_t a, uint64_t b)
{
    uint64_t start = function_of(process, a - 1);
    return start && start == function_of(process, b - 1);
}

/* All the code, for calls of the leaf's own function: as they are, or through a stub. */
static void search_everywhere(struct search *search)
{
    const struct address_space *space = search->process->space;
    uint64_t leaf = function_of(search->process, search->pc);
    uint64_t bytes = 0;
    ARRAY_EACH (mapping, &space->mappings)
        bytes += mapping->has_elf ? mapping->end - mapping->start : 0;
    if (!leaf || bytes > SCAN_MAX_BYTES)
        return;
    ARRAY_EACH (mapping, &space->mappings) {
        if (!mapping->has_elf)
            continue;
        struct code_reader code = {&mapping->image->module->file};
        const Elf64_Shdr *stubs = elf_file_section(code.file, ".plt");
        const Elf64_Shdr *text = elf_file_section(code.file, ".text");
        struct instruction call;
        for (uint64_t at = text ? text->sh_addr : 0;
             text && at - text->sh_addr < text->sh_size && at + mapping->bias < mapping->end;
             at += CALL_BYTES) {
            if (!instruction_decode(&code, at, &call))
                break;
            if (call.control == CONTROL_CALL && call.target &&
                (call.target + mapping->bias == leaf ||
                 (stubs && call.target - stubs->sh_addr < stubs->sh_size)))
                try_call(search, at + mapping->bias, call.target + mapping->bias);
        }
    }
}

void lost_link_finder_deinit(struct lost_link_finder *finder)
{
    ARRAY_FREE(&finder->found);
    map_deinit(&finder->index);
}

const struct lost_links *lost_link_find(struct lost_link_finder *finder,
                                        const struct process *process, uint64_t pc, uint64_t outer)
{
    struct search search = {process, pc};
    struct instruction call;
    if (!decode(&search, outer - CALL_BYTES, &call) || call.control != CONTROL_CALL)
        return NULL;
    uint64_t question[] = {process->pid, process->space_serial, pc, call.target};
    uint64_t key = hash_bytes(question, sizeof question);
    uint32_t index = map_get(&finder->index, key);
    if (index != MAP_ABSENT)
        return &finder->found.items[index];
    search.links.indirect = !call.target;
    if (call.target)
        search_function(&search, call.target);
    else
        search_everywhere(&search);
    map_deinit(&search.leads);
    if (search.links.count > LOST_LINK_MAX) /* some of them would prove nothing */
        search.links.count = 0;
    if (finder->found.count == KEPT_MAX)
        lost_link_finder_deinit(finder);
    if (ARRAY_PUSH(&finder->found, search.links) < 0)
        return NULL;
    map_put(&finder->index, key, finder->found.count - 1);
    return &finder->found.items[finder->found.count - 1];
}
