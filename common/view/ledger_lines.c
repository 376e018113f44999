#include "common/view/ledger_lines.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/json_build.h"
#include "common/view/amount.h"
#include "common/view/screen.h"

void ledger_lines_print(FILE *stream, const struct ledger *ledger, const char *indent)
{
    struct screen screen = screen_of(stream);
    screen.columns = screen_room(&screen, strlen(indent));
    double kernel = (double)ledger->kernel_ns, sampled = (double)ledger->sampled_ns;
    fputs(indent, stream);
    if (ledger->kernel_ns)
        screen_field(&screen, "Ledger", "%s sampled of %s that the kernel charged (%s)",
                     amount_time(sampled).text, amount_time(kernel).text,
                     amount_share(sampled, kernel).text);
    else
        screen_field(&screen, "Ledger", "%s sampled; the kernel charged no CPU time",
                     amount_time(sampled).text);
    ARRAY_EACH (entry, &ledger->entries) {
        char count[48] = "";
        if (entry->count)
            snprintf(count, sizeof count, ", %" PRIu64 " sample%s", entry->count,
                     entry->count == 1 ? "" : "s");
        fputs(indent, stream);
        screen_field(&screen, "", "%s %s (%s%s): %s", amount_time((double)entry->time_ns).text,
                     ledger_kind_name(entry->kind),
                     amount_share((double)entry->time_ns, MAX(kernel, sampled)).text, count,
                     entry->reason);
    }
}

json_t *ledger_lines_json(const struct ledger *ledger)
{
    json_t *losses = json_array();
    ARRAY_EACH (entry, &ledger->entries) {
        json_t *loss = json_pack("{ss ss sI sI}", "kind", ledger_kind_name(entry->kind), "reason",
                                 entry->reason, "count", (json_int_t)entry->count, "time_ns",
                                 (json_int_t)entry->time_ns);
        losses = json_push(losses, loss);
    }
    return json_pack("{sI sI sI sI so}", "kernel_ns", (json_int_t)ledger->kernel_ns, "sampled_ns",
                     (json_int_t)ledger->sampled_ns, "unsampled_ns",
                     (json_int_t)ledger->unsampled_ns, "truncated_ns",
                     (json_int_t)ledger->truncated_ns, "losses", losses);
}
