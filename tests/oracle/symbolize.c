/* Usage: symbolize FILE <ADDRESSES
 * Names addresses of a file as profd does with all debug information, and prints them as
 * `llvm-symbolizer --no-demangle` does. On stderr it tells the CPU time of naming them once more.
 */
#include <fcntl.h>
#include <sys/resource.h>

#include "common/symbols/naming.h"
#include "tests/oracle/tracee.h"

static double cpu_seconds(int who)
{
    struct rusage usage;
    getrusage(who, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

static void print_frame(const struct profile *profile, uint32_t index)
{
    for (; index != PROFILE_NONE; index = profile->frames.items[index].inlined_into) {
        const struct profile_function *function = profile_frame_function(profile, index);
        const char *name = profile_text(profile, function->system_name ?: function->name);
        printf("%s\n%s:%u:0\n", function->kind == FUNCTION_NAMED ? name : "??",
               function->file ? profile_text(profile, function->file) : "??",
               profile->frames.items[index].line);
    }
    putchar('\n');
}

int main(int argc, char **argv)
{
    struct module *module;
    struct profile profile = {0}, again;
    ARRAY(uint32_t) frames = {0};
    REQUIRE(argc == 2 && module_open(open(argv[1], O_RDONLY), argv[1], &module, NULL) == 0);
    struct profile_module row = {string_pool_intern(&profile.strings, argv[1])};
    REQUIRE(ARRAY_PUSH(&profile.modules, row) == 0);
    for (char line[32]; fgets(line, sizeof line, stdin);)
        REQUIRE(ARRAY_PUSH(&frames, profile_intern_frame(&profile, 0, strtoull(line, NULL, 0))) ==
                0);
    REQUIRE(profile_copy(&again, &profile) == 0);

    struct naming_options options = {.all_lines = true};
    REQUIRE(naming_apply(&profile, &module, &options) == 0);
    ARRAY_EACH (frame, &frames)
        print_frame(&profile, *frame);
    ARRAY_EACH (note, &profile.notes)
        fprintf(stderr, "%s\n", profile_text(&profile, *note));

    double before_s = cpu_seconds(RUSAGE_SELF) + cpu_seconds(RUSAGE_CHILDREN);
    REQUIRE(naming_apply(&again, &module, &options) == 0);
    fprintf(stderr, "%f\n", cpu_seconds(RUSAGE_SELF) + cpu_seconds(RUSAGE_CHILDREN) - before_s);
    return 0;
}
