#include "daemon/target/vectors_aarch64.h"

#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "common/base/cleanup.h"
#include "daemon/target/registers_aarch64.h"

enum {
    SET_STREAMING_SVE = 0x40b,
    HOLDS_SVE = 1, /* a flag: without it, the state is only that of the plain registers */
    MAX_VECTOR_BYTES = 64,
};

/* The start of ptrace's SVE sets. Their registers follow, laid out as in a signal frame. */
struct sve_header {
    uint32_t bytes, max_bytes;
    uint16_t vector_bytes, max_vector_bytes, flags, reserved;
};

struct records {
    struct fpsimd_context plain;
    union {
        struct sve_context sve;
        struct sve_header header;
    };
    char rest[VECTOR_RECORDS_BYTES - sizeof(struct fpsimd_context) - sizeof(struct sve_context)];
};

_Static_assert(sizeof(struct sve_header) == SVE_SIG_REGS_OFFSET &&
                   SVE_SIG_CONTEXT_SIZE(MAX_VECTOR_BYTES / 16) + sizeof(struct _aarch64_ctx) <=
                       sizeof(struct records) - sizeof(struct fpsimd_context) &&
                   sizeof(struct fpsimd_context) + 16 == PLAIN_VECTOR_RECORDS_BYTES,
               "the records fit");

static bool get_set(pid_t tid, int set, void *bytes, size_t count)
{
    return ptrace(PTRACE_GETREGSET, tid, set, &(struct iovec){bytes, count}) == 0;
}

/* The length of the vectors in that set, if the thread is using them; otherwise 0. */
static size_t live_vector_bytes(pid_t tid, int set)
{
    struct sve_header header;
    return get_set(tid, set, &header, sizeof header) && header.flags & HOLDS_SVE
               ? header.vector_bytes
               : 0;
}

bool vectors_can_be_saved(pid_t tid)
{
    return live_vector_bytes(tid, NT_ARM_SVE) <= MAX_VECTOR_BYTES &&
           !live_vector_bytes(tid, SET_STREAMING_SVE);
}

bool vectors_save(pid_t tid, uint64_t address, bool with_sve)
{
    struct user_fpsimd_struct plain;
    size_t vector_bytes = with_sve ? live_vector_bytes(tid, NT_ARM_SVE) : 0;
    if (vector_bytes > MAX_VECTOR_BYTES || !get_set(tid, NT_PRFPREG, &plain, sizeof plain))
        return false;
    struct records records = {{{FPSIMD_MAGIC, sizeof records.plain}, plain.fpsr, plain.fpcr}};
    memcpy(records.plain.vregs, plain.vregs, sizeof plain.vregs);
    if (vector_bytes) {
        uint32_t bytes = (SVE_SIG_CONTEXT_SIZE(vector_bytes / 16) + 15) & -16;
        if (!get_set(tid, NT_ARM_SVE, &records.header, bytes))
            return false;
        records.sve = (struct sve_context){{SVE_MAGIC, bytes}, vector_bytes};
    }
    ssize_t bytes = vector_bytes ? sizeof records : PLAIN_VECTOR_RECORDS_BYTES;
    AUTO_CLOSE int dir = procfs_open(tid), memory = openat(dir, "mem", O_WRONLY | O_CLOEXEC);
    return pwrite(memory, &records, bytes, (off_t)address) == bytes;
}
