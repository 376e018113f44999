#include <inttypes.h>

#include "cli/history_list.h"
#include "cli/query.h"
#include "common/base/cleanup.h"
#include "common/base/text.h"
#include "common/view/amount.h"
#include "common/view/screen.h"

enum {
    UID_COLUMNS = 16,
    NAME_COLUMNS = 15
};

struct list_settings {
    struct query_settings query; /* first, so that its option tables need no offset */
    struct history_choices history;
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
    const json_t *history = json_object_get(reply, "history");
    struct screen screen = screen_of(stdout);
    if (json_array_size(recordings))
        screen_heading(&screen, "%-*s %7s %-*s %-19s %9s %9s %-7s %s", UID_COLUMNS, "Recording",
                       "Pid", NAME_COLUMNS, "Program", "Started", "Length", "CPU", "State",
                       "Title");
    else if (!history)
        command_say("there are no recordings; `profd attach PID` or `profctl start` begins one");
    for (size_t i = 0; i < json_array_size(recordings); i++)
        print_row(json_array_get(recordings, i));
    if (history && json_array_size(recordings))
        putchar('\n');
    if (history)
        history_list_print(history);
    return 0;
}

/* A history that was not asked for is listed if it can be, also without its daemon. */
static int add_history(const struct list_settings *settings, json_t *reply, struct error *error)
{
    AUTO(history_close) struct history history;
    json_t *list = NULL;
    int result = history_open(&history, &settings->history, settings->query.selection.socket, error)
                     ?: history_list(&history, settings->history.service, &list, error);
    return result ?: json_object_set_new(reply, "history", list) < 0 ? -ENOMEM : 0;
}

static int run(void *opaque, const struct operands *operands, struct error *error)
{
    (void)operands;
    const struct list_settings *settings = opaque;
    const struct selection *selection = &settings->query.selection;
    bool chosen = history_is_chosen(&settings->history);
    json_auto_t *reply = NULL;
    int result = chosen ? 0
                        : client_call(selection->socket, client_new_request("list", selection),
                                      &reply, error);
    reply = reply ?: json_pack("{s[]}", "recordings");
    if (chosen)
        result = add_history(settings, reply, error);
    else if (!selection->pid && (result == 0 || result == -ECONNREFUSED) &&
             add_history(settings, reply, &(struct error){""}) == 0)
        result = 0;
    return result ?: query_print(&settings->query, reply, print);
}

const struct command list_command = {
    .name = "list",
    .usage = "[OPTIONS]",
    .summary = "List the recordings, oldest first, and what the history holds",
    .examples = "profctl list\n"
                "profctl report --recording 5f0c     the start of a uid is enough\n",
    .options = (const struct option_group[]){QUERY_OPTION_GROUPS,
                                             {history_place_options,
                                              offsetof(struct list_settings, history)},
                                             {0}},
    .settings_bytes = sizeof(struct list_settings),
    .run = run,
};
