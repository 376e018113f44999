#include <inttypes.h>

#include "cli/query.h"
#include "common/base/text.h"
#include "common/view/amount.h"
#include "common/view/screen.h"

enum {
    UID_COLUMNS = 16,
    NAME_COLUMNS = 15
};

static void print_row(const json_t *recording)
{
    const char *title = reply_text(recording, "title");
    bool running = json_is_true(json_object_get(recording, "running"));
    text_write_padded(stdout, reply_text(recording, "uid"), UID_COLUMNS);
    printf(" %7" PRIu64 " ", reply_number(recording, "pid"));
    text_write_padded(stdout, reply_text(recording, "name"), NAME_COLUMNS);
    printf(" %-19s %9s %9s %-*s", amount_date(reply_number(recording, "start_unix_ns")).text,
           amount_time((double)reply_number(recording, "duration_ns")).text,
           amount_time((double)reply_number(recording, "kernel_ns")).text, *title ? 8 : 0,
           running ? "running" : "ended");
    text_write(stdout, title);
    putchar('\n');
}

static int print(const json_t *reply)
{
    const json_t *recordings = json_object_get(reply, "recordings");
    if (!json_array_size(recordings)) {
        command_say("there are no recordings; `profd attach PID` or `profctl start` begins one");
        return 0;
    }
    struct screen screen = screen_of(stdout);
    screen_heading(&screen, "%-*s %7s %-*s %-19s %9s %9s %-7s %s", UID_COLUMNS, "Recording", "Pid",
                   NAME_COLUMNS, "Program", "Started", "Length", "CPU", "State", "Title");
    for (size_t i = 0; i < json_array_size(recordings); i++)
        print_row(json_array_get(recordings, i));
    return 0;
}

static int run(void *settings, const struct operands *operands, struct error *error)
{
    (void)operands;
    return query_show("list", settings, print, error);
}

const struct command list_command = {
    .name = "list",
    .usage = "[OPTIONS]",
    .summary = "List the recordings, oldest first",
    .examples = "profctl list\n"
                "profctl report --recording 5f0c     the start of a uid is enough\n",
    .options = query_groups,
    .settings_bytes = sizeof(struct query_settings),
    .run = run,
};
