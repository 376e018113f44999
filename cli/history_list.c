#include "cli/history_list.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"
#include "common/history/gaps.h"
#include "common/protocol/reply.h"
#include "common/view/amount.h"
#include "common/view/screen.h"

enum {
    NAME_COLUMNS = 24,
    SHOWN_STRETCHES = 8 /* of one service */
};

struct stretch {
    uint64_t start_unix_ns, end_unix_ns, windows, bytes;
};

static int add_stretch(json_t *list, const char *service, struct stretch stretch)
{
    json_t *map =
        json_pack("{ss sI sI sI sI}", "service", service, "start_unix_ns",
                  (json_int_t)stretch.start_unix_ns, "end_unix_ns", (json_int_t)stretch.end_unix_ns,
                  "windows", (json_int_t)stretch.windows, "bytes", (json_int_t)stretch.bytes);
    return json_array_append_new(list, map) < 0 ? -ENOMEM : 0;
}

static int add_service(json_t *list, const struct windows *windows, uint32_t service)
{
    const char *name = string_pool_text(&windows->services, service);
    struct stretch stretch = {0};
    ARRAY_EACH (window, &windows->list) {
        if (window->service != service)
            continue;
        bool apart = stretch.windows && window->start_unix_ns > stretch.end_unix_ns + GAP_SEAM_NS;
        if (apart && add_stretch(list, name, stretch) < 0)
            return -ENOMEM;
        if (apart || !stretch.windows)
            stretch = (struct stretch){window->start_unix_ns};
        stretch.end_unix_ns = MAX(stretch.end_unix_ns, window_end_ns(window));
        stretch.windows++;
        stretch.bytes += window->bytes;
    }
    return stretch.windows ? add_stretch(list, name, stretch) : 0;
}

int history_list(const struct history *history, const char *service, json_t **list,
                 struct error *error)
{
    AUTO(windows_deinit) struct windows windows = {0};
    int result = windows_scan(&windows, history->directory, service, true, error);
    if (result < 0)
        return result;
    windows_sort_by_time(&windows);
    json_auto_t *stretches = json_array();
    for (uint32_t i = 1; result == 0 && i < string_pool_count(&windows.services); i++)
        result = add_service(stretches, &windows, i);
    AUTO_FREE char *directory = text_repair(history->directory, strlen(history->directory));
    *list =
        result < 0 ? NULL : json_pack("{ss sO}", "directory", directory, "stretches", stretches);
    return *list ? 0 : error_system(error, -ENOMEM, "cannot list the history");
}

static void print_stretch(const json_t *stretch)
{
    uint64_t start_ns = reply_number(stretch, "start_unix_ns"),
             end_ns = reply_number(stretch, "end_unix_ns");
    printf("%-*s %-19s  %-19s %11s %8" PRIu64 " %9s\n", NAME_COLUMNS,
           reply_text(stretch, "service"), amount_date(start_ns).text, amount_date(end_ns).text,
           amount_span(end_ns - start_ns).text, reply_number(stretch, "windows"),
           amount_bytes((double)reply_number(stretch, "bytes")).text);
}

void history_list_print(const json_t *list)
{
    struct screen screen = screen_of(stdout);
    const json_t *stretches = json_object_get(list, "stretches");
    size_t count = json_array_size(stretches), left_out = 0;
    screen_field(&screen, "History", "%s%s", reply_text(list, "directory"),
                 count ? "" : ": no window has closed yet");
    if (count)
        screen_heading(&screen, "%-*s %-19s  %-19s %11s %8s %9s", NAME_COLUMNS, "Service", "From",
                       "To", "Length", "Windows", "Size");
    const char *previous = "";
    for (size_t i = 0; i < count; i++) {
        const json_t *stretch = json_array_get(stretches, i);
        const char *service = reply_text(stretch, "service");
        bool first = strcmp(service, previous) != 0;
        previous = service;
        if (!first && !strcmp(service, reply_text(json_array_get(stretches, i + SHOWN_STRETCHES),
                                                  "service"))) {
            left_out++;
            continue;
        }
        if (left_out)
            printf("%-*s (%zu more; --json has them all)\n", NAME_COLUMNS, service, left_out);
        left_out = 0;
        print_stretch(stretch);
    }
}
