#include "daemon/engine/bpf/rights.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "daemon/target/kernel.h"

static bool has(int capability)
{
    return access_has_capability(capability) || access_has_capability(CAP_SYS_ADMIN);
}

int rights_check_daemon(struct error *error)
{
    bool bpf = has(CAP_BPF), perf = has(CAP_PERFMON);
    if (!bpf || !perf)
        return error_set(error, -EPERM,
                         "profd lacks %s: run it as root (sudo), or grant CAP_BPF and CAP_PERFMON "
                         "(for a container: --cap-add BPF --cap-add PERFMON)",
                         bpf    ? "CAP_PERFMON"
                         : perf ? "CAP_BPF"
                                : "CAP_BPF and CAP_PERFMON");
    if (kernel_hangs_in_bpf(kernel_release()))
        return error_set(error, -ENOTSUP, KERNEL_BPF_HANG ": " KERNEL_BPF_HANG_REMEDY);
    AUTO_CLOSE int map = bpf_map_create(BPF_MAP_TYPE_HASH, NULL, 4, 4, 1, NULL);
    if (map < 0)
        return error_set(error, -EPERM,
                         "the bpf system call fails (%s): CAP_BPF and CAP_PERFMON count only "
                         "outside a user namespace, and a seccomp filter must allow bpf and "
                         "perf_event_open; `profd doctor` says more",
                         strerror(-map));
    if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
        return error_set(error, -ENOTSUP,
                         "there is no /sys/kernel/btf/vmlinux: mount /sys, or use a kernel with "
                         "CONFIG_DEBUG_INFO_BTF");
    return 0;
}

int rights_check_user(const struct credentials *who, const struct sampling *sampling, bool scoped,
                      struct error *error)
{
    if (access_is_admin(who) || (!scoped && !sampling->kernel))
        return 0;
    int paranoid = INT32_MAX, most = scoped ? 0 : 1;
    kernel_perf_paranoid(&paranoid);
    if (paranoid <= most && !(scoped && access_yama_scope() > 0))
        return 0;
    return error_set(error, -EPERM,
                     "the kernel does not let user %u %s: ask as root (sudo), or set "
                     "kernel.perf_event_paranoid to %d or less%s",
                     who->uid, scoped ? "sample a cgroup or the whole machine" : "see its stacks",
                     most, scoped ? " and kernel.yama.ptrace_scope to 0" : "");
}
