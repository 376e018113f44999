#include "common/profile/ledger.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"

uint64_t ledger_unsampled_ns(const struct profile *profile)
{
    uint64_t time_ns = 0;
    ARRAY_EACH (loss, &profile->losses)
        time_ns += loss->kind == LOSS_UNSAMPLED ? loss->time_ns : 0;
    return time_ns;
}

uint64_t ledger_sampled_ns(const struct profile *profile)
{
    const struct profile_recording *recording = &profile->recording;
    uint64_t time_ns =
        recording->reweighed ? recording->cpu_ns : profile_weight_before_selection(profile);
    return time_ns - MIN(time_ns, ledger_unsampled_ns(profile));
}

static int compare_entries(const void *left, const void *right)
{
    const struct ledger_entry *a = left, *b = right;
    return ORDER(a->kind, b->kind) ?: ORDER(b->time_ns, a->time_ns) ?: strcmp(a->reason, b->reason);
}

int ledger_init(struct ledger *ledger, const struct profile *profile, uint64_t sampled_ns)
{
    *ledger = (struct ledger){.sampled_ns = sampled_ns};
    ARRAY_EACH (thread, &profile->threads)
        ledger->kernel_ns += thread->kernel_ns;

    AUTO(map_deinit) struct map index = {0};
    ARRAY_EACH (loss, &profile->losses) {
        if (!loss->count && !loss->time_ns)
            continue;
        uint32_t row =
            MAP_ROW(&index, map_key(loss->kind, loss->reason), &ledger->entries,
                    (struct ledger_entry){loss->kind, profile_text(profile, loss->reason)});
        if (row == MAP_ABSENT) {
            ledger_deinit(ledger);
            return -ENOMEM;
        }
        ledger->entries.items[row].count += loss->count;
        ledger->entries.items[row].time_ns += loss->time_ns;
        *(loss->kind == LOSS_UNSAMPLED ? &ledger->unsampled_ns : &ledger->truncated_ns) +=
            loss->time_ns;
    }
    ARRAY_SORT(&ledger->entries, compare_entries);
    return 0;
}

void ledger_deinit(struct ledger *ledger)
{
    ARRAY_FREE(&ledger->entries);
}

const char *ledger_kind_name(enum profile_loss_kind kind)
{
    return kind == LOSS_UNSAMPLED ? "unsampled" : "truncated";
}
