#include "daemon/recording/jit_advice.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "common/base/cleanup.h"

#define NOTICEABLE_PART 50 /* advice is given from one part in so many of the time */

static const struct {
    const char *pattern;
    enum jit_runtime runtime;
} FILES[] = {
    {"node", RUNTIME_NODE},
    {"nodejs", RUNTIME_NODE},
    {"libnode.so*", RUNTIME_NODE},
    {"libjvm.so", RUNTIME_JVM},
};

enum jit_runtime jit_runtime_of(const char *path)
{
    for (size_t i = 0; i < LENGTH(FILES); i++)
        if (fnmatch(FILES[i].pattern, basename(path), 0) == 0)
            return FILES[i].runtime;
    return RUNTIME_UNKNOWN;
}

/* The time of the stacks that have a frame in the module, and that have an unnamed one there. */
struct presence {
    uint64_t any_ns, unnamed_ns;
};

static int measure(const struct profile *profile, uint32_t module, struct presence *presence)
{
    enum {
        ANY = 1,
        UNNAMED = 2
    };
    AUTO_FREE uint8_t *flags = calloc(profile->nodes.count + 1, 1);
    if (!flags)
        return -ENOMEM;
    for (size_t i = 0; i < profile->nodes.count; i++) {
        const struct profile_node *node = &profile->nodes.items[i];
        flags[i] = node->parent == PROFILE_NONE ? 0 : flags[node->parent];
        if (profile->frames.items[node->frame].module == module)
            flags[i] |= profile_frame_function(profile, node->frame)->kind == FUNCTION_UNNAMED
                            ? ANY | UNNAMED
                            : ANY;
        presence->any_ns += flags[i] & ANY ? node->self_ns : 0;
        presence->unnamed_ns += flags[i] & UNNAMED ? node->self_ns : 0;
    }
    return 0;
}

static int advise_on_names(struct profile *profile, const struct jit_subject *subject)
{
    pid_t pid = subject->pid;
    if (subject->refused_file)
        return profile_add_note(profile,
                                "The perf map or jitdump of process %d was ignored: it must be a "
                                "regular file that belongs to the process's user.",
                                pid);
    switch (subject->runtime) {
    case RUNTIME_NODE:
        return profile_add_note(profile, "JavaScript functions lack names. Start node with "
                                         "`--perf-basic-prof --interpreted-frames-native-stack`.");
    case RUNTIME_JVM:
        if (subject->alive)
            return profile_add_note(profile,
                                    "Java methods lack names. Run `jcmd %d Compiler.perfmap` (JDK "
                                    "17 or later) while it lives, then take the profile again.",
                                    pid);
        return profile_add_note(profile,
                                "Java methods lack names. Start java with "
                                "`-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit`.");
    default:
        return profile_add_note(profile,
                                "Process %d runs generated code that has no names. Have its "
                                "runtime write /tmp/perf-PID.map, or a jitdump.",
                                pid);
    }
}

int jit_advise(struct profile *profile, uint32_t module, const struct jit_subject *subject)
{
    struct presence presence = {0};
    uint64_t noticeable_ns = profile_weight(profile) / NOTICEABLE_PART;
    int result = measure(profile, module, &presence);
    if (result == 0 && presence.unnamed_ns > noticeable_ns)
        result = advise_on_names(profile, subject);
    if (result == 0 && presence.any_ns > noticeable_ns && subject->lacks_frame_pointers)
        result = profile_add_note(
            profile, "Java methods lack callers. Start java with `" JVM_FRAME_POINTER_FLAG "`.");
    return result;
}

int jit_advise_on_interpreters(struct profile *profile)
{
    ARRAY_EACH (function, &profile->functions)
        if (strcmp(profile_text(profile, function->name), "_PyEval_EvalFrameDefault") == 0)
            return profile_add_note(profile,
                                    "CPython shows its interpreter's C frames, not Python "
                                    "functions. From 3.12 on, `python3 -X perf` adds those.");
    return 0;
}
