#include "common/protocol/scope.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

const struct option_spec scope_options[] = {
    {"cgroup", 0, "PATH", option_text, offsetof(struct scope_choices, cgroup),
     "in place of a PID: all processes in and below a\ncgroup (needs BPF)"},
    {"unit", 0, "NAME", option_text, offsetof(struct scope_choices, unit),
     "the same, for a systemd unit"},
    {"all", 0, NULL, option_flag, offsetof(struct scope_choices, all),
     "the same, for the whole machine"},
    {0},
};

int scope_resolve(const struct scope_choices *choices, bool has_pid, struct scope *scope,
                  struct error *error)
{
    int count = has_pid + choices->all + !!choices->cgroup + !!choices->unit;
    const char *name = choices->cgroup ?: choices->unit ?: "the whole machine";
    if (count != 1)
        return error_set(error, -EINVAL, "attach needs %s of a pid, --cgroup, --unit and --all",
                         count ? "only one" : "one");
    if (!*name || strlen(name) > SCOPE_MAX_NAME_BYTES)
        return error_set(error, -EINVAL, "the name of a cgroup or unit has 1 to %d bytes",
                         SCOPE_MAX_NAME_BYTES);
    *scope = (struct scope){SCOPE_PROCESS};
    if (has_pid)
        return 0;
    scope->kind = choices->all ? SCOPE_ALL : choices->unit ? SCOPE_UNIT : SCOPE_CGROUP;
    snprintf(scope->name, sizeof scope->name, "%s", name);
    return 0;
}
