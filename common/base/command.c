#include "common/base/command.h"

#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/completion.h"
#include "common/base/manual.h"
#include "common/base/text.h"
#include "common/base/version.h"

enum {
    EXIT_MISUSE = 2
};

void command_say(const char *format, ...)
{
    char message[2 * sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    text_write(stderr, message);
    fputc('\n', stderr);
}

static void print_examples(const char *examples, FILE *out)
{
    fputs("\nExamples:\n", out);
    while (*examples) {
        int bytes = (int)strcspn(examples, "\n");
        fprintf(out, "  %.*s\n", bytes, examples);
        examples += bytes + (examples[bytes] == '\n');
    }
}

static void print_program_help(const struct program *program, FILE *out)
{
    fprintf(out, "Usage: %s COMMAND [OPTIONS]\n\n%s\n\nCommands:\n", program->name,
            program->summary);
    for (const struct command *const *command = program->commands; *command; command++)
        fprintf(out, "  %-10s%s\n", (*command)->name, (*command)->summary);
    print_examples(program->examples, out);
    fprintf(out, "\n`%s COMMAND --help` describes a command; `%s --version` gives the version.\n",
            program->name, program->name);
    fprintf(out, "`%s --generate bash|zsh|fish|man` prints completions, or the manual.\n",
            program->name);
}

static void print_command_help(const struct program *program, const struct command *command)
{
    printf("Usage: %s %s %s\n\n%s.\n", program->name, command->name, command->usage,
           command->summary);
    if (command->description)
        printf("\n%s", command->description);
    puts("\nOptions:");
    options_print_help(command->options, stdout);
    print_examples(command->examples, stdout);
}

static void print_version(const struct program *program)
{
    printf("%s %s\n", program->name, PROFD_VERSION);
}

static const struct command *find_command(const struct program *program, const char *name)
{
    const struct command *const *command = program->commands;
    while (*command && strcmp((*command)->name, name) != 0)
        command++;
    return *command;
}

static int refuse_command(const struct program *program, const char *name, struct error *error)
{
    if (options_choice(name, program->companion_commands, NULL) >= 0)
        return error_set(error, COMMAND_MISUSE, "unknown command '%s'; did you mean `%s %s`?", name,
                         program->companion, name);
    const char *nearest = NULL;
    unsigned best = 0;
    for (const struct command *const *command = program->commands; *command; command++) {
        unsigned score = options_resemblance(name, (*command)->name);
        if (score > best)
            best = score, nearest = (*command)->name;
    }
    if (nearest)
        return error_set(error, COMMAND_MISUSE, "unknown command '%s'; did you mean `%s %s`?", name,
                         program->name, nearest);
    return error_set(error, COMMAND_MISUSE, "unknown command '%s'", name);
}

/* A stray number is mostly meant as a pid, and a stray file name as the output. */
static int refuse_operand(const struct program *program, const struct command *command,
                          const char *operand, struct error *error)
{
    pid_t pid;
    const char *meant = strchr(operand, '.') ? "output" : "";
    if (option_pid(operand, &pid, NULL) == 0)
        meant = "pid";
    const struct option_spec *specs[OPTIONS_MAX + 1];
    options_list(command->options, specs);
    for (int i = 0; specs[i]; i++)
        if (strcmp(specs[i]->name, meant) == 0)
            return error_set(error, COMMAND_MISUSE,
                             "unexpected argument '%s'; is --%s missing before it?", operand,
                             meant);
    return error_set(error, COMMAND_MISUSE, "unexpected argument '%s'; usage: %s %s %s", operand,
                     program->name, command->name, command->usage);
}

static int run_command(const struct program *program, const struct command *command, int argc,
                       char **argv, struct error *error)
{
    AUTO_FREE void *settings = calloc(1, command->settings_bytes + 1);
    if (!settings)
        return error_system(error, -ENOMEM, "cannot start");
    struct operands operands;
    switch (options_parse(command->options, command->in_order, argc, argv, settings, &operands,
                          error)) {
    case OPTIONS_PARSED:
        break;
    case OPTIONS_HELP:
        print_command_help(program, command);
        return 0;
    case OPTIONS_VERSION:
        print_version(program);
        return 0;
    default:
        return COMMAND_MISUSE;
    }
    if (operands.count < command->min_operands)
        return error_set(error, COMMAND_MISUSE, "too few arguments; usage: %s %s %s", program->name,
                         command->name, command->usage);
    if (operands.count > command->max_operands)
        return refuse_operand(program, command, operands.items[command->max_operands], error);
    return command->run(settings, &operands, error);
}

/* `words` follow --generate. A manual page's name may follow "man", and "pages" lists those. */
static int generate(const struct program *program, char **words, struct error *error)
{
    static const char *const kinds[] = {"bash", "zsh", "fish", "man", "pages", NULL};
    static void (*const writers[])(FILE *, const struct program *) = {
        completion_write_bash, completion_write_zsh, completion_write_fish, NULL,
        manual_list_pages};
    int kind = options_choice(words[0] ?: "", kinds, error);
    if (kind >= 0 && writers[kind])
        writers[kind](stdout, program);
    else if (kind < 0 || manual_write(stdout, program, words[1] ?: program->name, error) < 0)
        return error_set(error, COMMAND_MISUSE, "--generate: %s", error->message);
    return 0;
}

/* Options may precede the command's name, as in `profctl --socket S status`. */
static void move_command_first(const struct program *program, int argc, char **argv)
{
    for (int i = 2; i < argc && argv[1][0] == '-'; i++) {
        char *name = argv[i];
        if (find_command(program, name)) {
            memmove(argv + 2, argv + 1, (i - 1) * sizeof *argv);
            argv[1] = name;
        }
    }
}

static int dispatch(const struct program *program, int argc, char **argv,
                    const struct command **command, struct error *error)
{
    if (strcmp(argv[1], "--generate") == 0)
        return generate(program, argv + 2, error);
    move_command_first(program, argc, argv);
    const char *name = argv[1];
    if (strcmp(name, "--version") == 0) {
        print_version(program);
        return 0;
    }
    bool help = strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0;
    if (help && argc == 2) {
        print_program_help(program, stdout);
        return 0;
    }
    name = argv[1 + help];
    *command = find_command(program, name);
    if (!*command)
        return refuse_command(program, name, error);
    if (!help)
        return run_command(program, *command, argc - 1, argv + 1, error);
    print_command_help(program, *command);
    return 0;
}

/* Otherwise a file or socket would take the place of a closed one, and receive what is printed.
 * The stand-ins cannot be written to, and a command that is run finds them closed again. */
static void reserve_standard_descriptors(void)
{
    int fd;
    while ((fd = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
        continue;
    cleanup_close(&fd);
}

int command_main(const struct program *program, int argc, char **argv)
{
    reserve_standard_descriptors();
    setvbuf(stderr, NULL, _IOLBF, 0); /* lines of several processes must not mingle */
    if (argc < 2) {
        print_program_help(program, stderr);
        return EXIT_MISUSE;
    }
    struct error error = {""};
    const struct command *command = NULL;
    int result = dispatch(program, argc, argv, &command, &error);
    errno = 0;
    if (result >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        result = error_system(&error, errno ? -errno : -EIO, "cannot write to standard output");
    if (result >= 0)
        return result;
    command_say("%s", *error.message ? error.message : strerror(-result));
    if (result != COMMAND_MISUSE)
        return EXIT_FAILURE;
    fprintf(stderr, "Try `%s %s%s--help`.\n", program->name, command ? command->name : "",
            command ? " " : "");
    return EXIT_MISUSE;
}
