#include "daemon/engine/signal/choice.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "common/base/cleanup.h"

struct signal_choice choice_make(enum sampling_signal wanted, const struct signal_facts *facts)
{
    uint64_t prof = signal_bit(SIGPROF), urg = signal_bit(SIGURG);
    uint64_t barred = facts->awaited | facts->unusable;
    /* Go preempts with SIGURG, and installs its handlers a moment after it starts. */
    uint64_t used = barred | facts->caught | (facts->ignored & prof) | (facts->is_go ? urg : 0);
    struct signal_choice choice = {0};
    if (wanted != SIGNAL_AUTO)
        choice =
            (struct signal_choice){wanted == SIGNAL_PROF ? SIGPROF : SIGURG, .reason = "as asked"};
    else if (!(used & prof) && !facts->may_take_over)
        choice = (struct signal_choice){SIGPROF, .reason = "the program leaves signals alone"};
    else if (!(used & urg))
        choice = (struct signal_choice){
            SIGURG, .reason = used & prof ? "the program handles or ignores SIGPROF"
                                          : "the program could reset SIGPROF, which would kill it"};
    else if (!((barred | facts->caught) & prof) || (facts->is_go && !(barred & prof)) ||
             barred & urg)
        choice =
            (struct signal_choice){SIGPROF, .contested = true, .reason = "the program uses SIGURG"};
    else
        choice = (struct signal_choice){SIGURG, .contested = true,
                                        .reason = "the program handles both SIGPROF and SIGURG"};
    choice.chains = facts->caught & signal_bit(choice.signal);
    if (barred & signal_bit(choice.signal))
        return (struct signal_choice){.contested = true,
                                      .reason = "the program has taken over the signal"};
    return choice;
}

static bool is_c_library(const struct module *module)
{
    static const char *const prefixes[] = {"libc.so", "libc.musl", "ld-linux", "ld-musl",
                                           "libpthread.so"};
    const char *name =
        module_soname(module)[0] ? module_soname(module) : basename(module_path(module));
    for (size_t i = 0; i < LENGTH(prefixes); i++)
        if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
            return true;
    return false;
}

/* Whether code outside the C library could call one of these. */
static bool may_call(const struct address_space *space, const char *const *functions)
{
    ARRAY_EACH (mapping, &space->mappings) {
        struct module *module = mapping->image ? mapping->image->module : NULL;
        if (mapping->image && mapping->image->identity.inode &&
            (!module || (!is_c_library(module) &&
                         (module_is_static(module) || module_imports(module, functions)))))
            return true;
    }
    return !space->complete;
}

void choice_read_code(const struct address_space *space, struct signal_facts *facts)
{
    /* With dlopen it can load code that imports the others. */
    static const char *const takers[] = {"sigaction",   "__sigaction",   "signal",  "bsd_signal",
                                         "sysv_signal", "__sysv_signal", "ssignal", "sigset",
                                         "sigvec",      "dlopen",        "dlmopen", NULL};
    facts->may_take_over = may_call(space, takers);
    facts->is_go = false;
    ARRAY_EACH (mapping, &space->mappings)
        facts->is_go |= mapping->has_elf && module_is_go(mapping->image->module);
}

bool choice_may_wait(const struct address_space *space)
{
    static const char *const waiters[] = {"sigwait", "sigwaitinfo", "sigtimedwait", "signalfd",
                                          NULL};
    return may_call(space, waiters);
}

uint64_t choice_read_signalfds(const struct process *process)
{
    uint64_t both = signal_bit(SIGPROF) | signal_bit(SIGURG), awaited = 0;
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    AUTO_CLOSE int fd = openat(process->view, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *descriptors = fd < 0 ? NULL : fdopendir(fd);
    if (!descriptors)
        return 0;
    take_fd(&fd);
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        char link[32] = "", name[sizeof entry->d_name + 8];
        if (readlinkat(dirfd(descriptors), entry->d_name, link, sizeof link - 1) < 0 ||
            strcmp(link, "anon_inode:[signalfd]") != 0)
            continue;
        snprintf(name, sizeof name, "fdinfo/%s", entry->d_name);
        const char *line =
            procfs_read(process->view, name, &text) == 0 ? strstr(text.items, "sigmask:") : NULL;
        uint64_t mask = line ? strtoull(line + strlen("sigmask:"), NULL, 16) & both : 0;
        awaited |= mask == both ? 0 : mask;
    }
    closedir(descriptors);
    return awaited;
}
