#include "daemon/command/entry_gate.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "common/base/cleanup.h"
#include "daemon/target/procfs.h"

enum {
    MAX_INTERPRETERS = 4,
    MAX_SEGMENTS = 32,
    CODE_MAX_BYTES = 256,
};

/* It ends with two words: the address of the vector's entry, and what belongs there. */
extern const char entry_gate_code[], entry_gate_code_end[];

static bool may_gain_privileges(const char *file)
{
    char path[PATH_MAX], line[256];
    snprintf(path, sizeof path, "%s", file);
    for (int i = 0; i < MAX_INTERPRETERS; i++) {
        struct stat status;
        if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
            return false;
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
        ssize_t bytes = read(fd, line, sizeof line - 1);
        if (bytes < 0 || status.st_mode & (S_ISUID | S_ISGID) ||
            getxattr(path, "security.capability", NULL, 0) > 0)
            return true;
        line[bytes] = '\0';
        if (sscanf(line, "#! %255s", path) != 1)
            return false;
    }
    return true;
}

/* Whichever of the candidates execvp takes. */
static bool any_may_gain_privileges(const char *file)
{
    if (strchr(file, '/'))
        return may_gain_privileges(file);
    for (const char *next = getenv("PATH") ?: "/bin:/usr/bin";; next++) {
        char path[PATH_MAX];
        int bytes = (int)strcspn(next, ":");
        snprintf(path, sizeof path, "%.*s%s%s", bytes, next, bytes ? "/" : "", file);
        if (may_gain_privileges(path))
            return true;
        if (!*(next += bytes))
            return false;
    }
}

void entry_gate_watch(struct entry_gate *gate, pid_t pid, const char *file)
{
    if (!any_may_gain_privileges(file) && ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACEEXEC) == 0)
        *gate = (struct entry_gate){pid, -1};
}

/* The stack begins with the count of the arguments, two lists that end in NULL, and the vector. */
static uint64_t find_entry_word(const struct entry_gate *gate, uint64_t address)
{
    uint64_t word = 0;
    for (int lists = 0; lists < 2 && procfs_peek(gate->memory, address += 8, &word, sizeof word);)
        lists += !word;
    for (address += 8; procfs_peek(gate->memory, address, &word, sizeof word) && word != AT_NULL;
         address += 16)
        if (word == AT_ENTRY)
            return address + 8;
    return 0;
}

/* The rest of the last page of a position-independent image's code, or 0. */
static uint64_t find_spare(const struct entry_gate *gate, uint64_t image, size_t bytes)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_SEGMENTS];
    if (!procfs_peek(gate->memory, image, &header, sizeof header) || header.e_type != ET_DYN ||
        header.e_phnum > MAX_SEGMENTS ||
        !procfs_peek(gate->memory, image + header.e_phoff, segments,
                     header.e_phnum * sizeof *segments))
        return 0;
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        uint64_t end = (image + segment->p_vaddr + segment->p_memsz + 15) & -16;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && -end % getpagesize() >= bytes)
            return end;
    }
    return 0;
}

static void plant(struct entry_gate *gate)
{
    AUTO_CLOSE int dir = procfs_open(gate->pid);
    struct procfs_stat stat;
    uint64_t loader = procfs_auxv(dir, AT_BASE), words[CODE_MAX_BYTES / 8];
    size_t count = (entry_gate_code_end - entry_gate_code) / 8;
    gate->memory = openat(dir, "mem", O_RDWR | O_CLOEXEC);
    if (!loader || procfs_stat(dir, &stat) < 0)
        return;
    gate->entry = procfs_auxv(dir, AT_ENTRY);
    gate->word = find_entry_word(gate, stat.stack_start);
    uint64_t program = procfs_auxv(dir, AT_PHDR) & -(uint64_t)getpagesize(), entry = 0;
    uint64_t code = find_spare(gate, loader, count * 8) ?: find_spare(gate, program, count * 8);
    /* A 32-bit program fails one of these. */
    if (!code || !procfs_peek(gate->memory, gate->word, &entry, sizeof entry) ||
        entry != gate->entry)
        return;
    memcpy(words, entry_gate_code, count * 8);
    words[count - 2] = gate->word;
    words[count - 1] = gate->entry;
    for (size_t i = 0; i < count; i++)
        if (ptrace(PTRACE_POKETEXT, gate->pid, code + i * 8, words[i]) < 0)
            return;
    if (ptrace(PTRACE_POKEDATA, gate->pid, gate->word, code) == 0)
        gate->code = code;
}

void entry_gate_close(struct entry_gate *gate)
{
    siginfo_t info;
    if (!gate->pid ||
        TEMP_FAILURE_RETRY(waitid(P_PID, gate->pid, &info, WEXITED | WSTOPPED | WNOWAIT)) < 0 ||
        info.si_code != CLD_TRAPPED)
        return;
    int event = info.si_status >> 8;
    if (event == PTRACE_EVENT_EXEC)
        plant(gate);
    /* After a signal that comes first, the command runs without a gate. */
    ptrace(PTRACE_DETACH, gate->pid, 0, (long)(event ? 0 : info.si_status));
}

void entry_gate_open(struct entry_gate *gate)
{
    uint64_t word;
    if (gate->code && procfs_peek(gate->memory, gate->word, &word, sizeof word) &&
        word == gate->code)
        (void)!pwrite(gate->memory, &gate->entry, sizeof gate->entry, (off_t)gate->word);
    if (gate->pid)
        cleanup_close(&gate->memory);
    *gate = (struct entry_gate){0};
}
