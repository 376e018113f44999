#include "daemon/markers/journal.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/hash.h"
#include "common/profile/labels.h"

/* Each follows a number. */
static const char *const TROUBLES[TROUBLE_COUNT] = {
    [PROFD_ABI_FULL] = "markers were dropped because their thread's buffer was full",
    [PROFD_ABI_CUT] = "names or labels were too long, and were cut",
    [PROFD_ABI_STRAY_END] = "calls of profd_end had no interval to end; theirs may have begun "
                            "before the recording",
    [PROFD_ABI_STRAY_POP] = "calls of profd_label_pop had no label to take",
    [PROFD_ABI_DEEP_LABEL] = "labels were pushed on top of 8 others, and the outermost was "
                             "forgotten; is a profd_label_pop missing?",
    [PROFD_ABI_NESTED] = "calls were ignored because a signal handler made them during another",
    [PROFD_ABI_NO_RING] = "calls were ignored because their thread could not get a buffer",
    [TROUBLE_FLOOD] = "markers were dropped because a thread made more than 200,000 a second",
    [TROUBLE_NAMES] = "markers are named " JOURNAL_OTHER " because there were too many names",
    [TROUBLE_LABELS] = "labels have the value " JOURNAL_OTHER
                       ", or are left out, because there were too many different ones",
    [TROUBLE_UNLABELLED] = "samples lack their labels, which changed faster than profd could read",
    [TROUBLE_DEEP_INTERVAL] = "intervals were left unfinished under 64 others; is a profd_end "
                              "missing?",
    [TROUBLE_DAMAGE] = "times, a buffer of markers was found overwritten, and its contents lost",
};

void journal_deinit(struct journal *journal)
{
    ARRAY_EACH (thread, &journal->threads)
        ARRAY_FREE(&thread->stalls);
    ARRAY_FREE(&journal->threads);
    map_deinit(&journal->names);
    map_deinit(&journal->label_keys);
    map_deinit(&journal->label_values);
    map_deinit(&journal->label_steps);
    map_deinit(&journal->label_sets);
    map_deinit(&journal->process_names);
    map_deinit(&journal->thread_index);
    map_deinit(&journal->record_index);
    *journal = (struct journal){journal->intake};
}

size_t journal_bytes(const struct journal *journal)
{
    size_t slots = journal->names.capacity + journal->label_keys.capacity +
                   journal->label_values.capacity + journal->label_steps.capacity +
                   journal->label_sets.capacity + journal->process_names.capacity +
                   journal->thread_index.capacity + journal->record_index.capacity;
    return slots * sizeof(struct map_slot) +
           journal->threads.capacity * sizeof(struct thread_facts);
}

static struct profile *profile_of(const struct journal *journal)
{
    return &journal->intake->store->profile;
}

static bool has_room(const struct journal *journal)
{
    return journal->intake->store->room == ROOM_PLENTY;
}

uint32_t journal_record(struct journal *journal, pid_t pid, const char *name)
{
    struct books *books = journal->intake->books;
    for (; journal->indexed_records < books->processes.count; journal->indexed_records++)
        map_put(&journal->record_index, books->processes.items[journal->indexed_records].pid,
                journal->indexed_records);
    uint32_t record = map_get(&journal->record_index, pid);
    if (record != MAP_ABSENT)
        return record;
    if (journal->intake->store->room == ROOM_NONE)
        return books->processes.count ? 0 : PROFILE_NONE;
    record = books_add_process(books, pid, 0);
    if (record != PROFILE_NONE)
        books->processes.items[record].name =
            string_pool_intern(&profile_of(journal)->strings, name);
    return record;
}

uint32_t journal_account(struct journal *journal, uint32_t record, pid_t tid, uint64_t alive_ns)
{
    struct books *books = journal->intake->books;
    uint32_t account =
        record == PROFILE_NONE
            ? record
            : books_thread(books, record, tid, alive_ns, journal->intake->store->room == ROOM_NONE);
    /* No engine may ever meet it. */
    if (account != PROFILE_NONE && books->accounts.items[account].tid &&
        !books->accounts.items[account].name)
        books->accounts.items[account].name = books->processes.items[record].name;
    return account;
}

/* MAP_ABSENT if the text is new, and there is no room. */
static uint32_t intern(struct journal *journal, struct map *known, const char *text, size_t length)
{
    uint64_t hash = hash_bytes(text, length);
    uint32_t string = map_get(known, hash);
    if (string == MAP_ABSENT && known->count < JOURNAL_TEXTS && has_room(journal)) {
        char steady[PROFD_ABI_TEXT_BYTES]; /* the target can change the original at any time */
        memcpy(steady, text, length);
        string = string_pool_intern_bytes(&profile_of(journal)->strings, steady, length);
        map_put(known, hash, string);
    }
    return string;
}

static uint32_t other(struct journal *journal, enum trouble trouble)
{
    journal->troubles[trouble]++;
    return string_pool_intern(&profile_of(journal)->strings, JOURNAL_OTHER);
}

uint32_t journal_name(struct journal *journal, const char *text, size_t length)
{
    uint32_t string = intern(journal, &journal->names, text, length);
    return string == MAP_ABSENT ? other(journal, TROUBLE_NAMES) : string;
}

/* `set` with one more label. Without room for new sets, only the known ones are found. */
static uint32_t extend(struct journal *journal, uint32_t set, uint32_t key, uint32_t value)
{
    struct profile *profile = profile_of(journal);
    size_t count = profile->labels.count;
    uint64_t step =
        hash_bytes(&(struct profile_label){set, key, value}, sizeof(struct profile_label));
    uint32_t extended = map_get(&journal->label_steps, step);
    if (extended == MAP_ABSENT && MAX(count, journal->label_steps.count) < JOURNAL_LABEL_SETS &&
        has_room(journal) &&
        (extended = labels_add(profile, &journal->label_sets, set, key, value)) != PROFILE_NONE)
        map_put(&journal->label_steps, step, extended);
    journal->troubles[TROUBLE_LABELS] += extended == PROFILE_NONE;
    return extended == PROFILE_NONE ? set : extended;
}

uint32_t journal_labels(struct journal *journal, const struct profd_abi_text *labels,
                        uint32_t depth, uint32_t count)
{
    uint32_t set = 0;
    for (count = MIN(count, PROFD_ABI_LABELS); count; count--) {
        const struct profd_abi_text *label = &labels[(depth - count) % PROFD_ABI_LABELS];
        const char *text = label->bytes;
        size_t length = MIN(label->length, PROFD_ABI_TEXT_BYTES),
               key_length = strnlen(text, length);
        if (!key_length || key_length == length)
            continue;
        uint32_t key = intern(journal, &journal->label_keys, text, key_length);
        uint32_t value =
            intern(journal, &journal->label_values, text + key_length + 1, length - key_length - 1);
        if (value == MAP_ABSENT || key == MAP_ABSENT)
            value = other(journal, TROUBLE_LABELS);
        if (key != MAP_ABSENT)
            set = extend(journal, set, key, value);
    }
    return set;
}

bool journal_place(const struct journal *journal, struct profile_marker *marker)
{
    uint64_t end_ns = marker->time_ns + marker->duration_ns;
    marker->time_ns = intake_time(journal->intake, marker->time_ns);
    marker->duration_ns = intake_time(journal->intake, end_ns) - marker->time_ns;
    return marker->duration_ns || marker->kind == MARKER_INSTANT ||
           end_ns >= journal->intake->start_ns;
}

void journal_mark(struct journal *journal, struct profile_marker marker)
{
    if (journal_place(journal, &marker))
        store_keep(journal->intake->store, TIMED_MARKER, &marker);
}

int journal_copy_marker(const struct journal *journal, struct profile *copy,
                        struct profile_marker marker)
{
    return journal_place(journal, &marker) ? ARRAY_PUSH(&copy->markers, marker) : 0;
}

struct thread_facts *journal_thread(struct journal *journal, uint32_t account)
{
    uint32_t row = account == PROFILE_NONE
                       ? MAP_ABSENT
                       : MAP_ROW(&journal->thread_index, account, &journal->threads,
                                 (struct thread_facts){account});
    return row == MAP_ABSENT ? NULL : &journal->threads.items[row];
}

void journal_stall(struct journal *journal, struct profile_marker stall)
{
    struct thread_facts *thread = journal_thread(journal, stall.thread);
    if (!thread || !journal_place(journal, &stall) ||
        (thread->stalls.count < JOURNAL_STALLS && ARRAY_PUSH(&thread->stalls, stall) == 0))
        return;
    /* The shortest of them all goes to the ring. */
    ARRAY_EACH (kept, &thread->stalls) {
        if (kept->duration_ns < stall.duration_ns) {
            struct profile_marker shorter = *kept;
            *kept = stall;
            stall = shorter;
        }
    }
    store_keep(journal->intake->store, TIMED_MARKER, &stall);
}

void journal_name_process(struct journal *journal, uint32_t record,
                          const struct profd_abi_text *name)
{
    uint32_t string = intern(journal, &journal->names, name->bytes, name->length);
    if (string != MAP_ABSENT && record != PROFILE_NONE)
        map_put(&journal->process_names, record, string);
}

int journal_publish(const struct journal *journal, struct profile *copy, bool rows)
{
    for (size_t i = 0; journal->process_names.count && i < copy->processes.count; i++) {
        uint32_t name = map_get(&journal->process_names, i);
        if (name != MAP_ABSENT && name)
            copy->processes.items[i].name = name;
    }
    ARRAY_EACH (facts, &journal->threads) {
        struct profile_thread *thread = &copy->threads.items[facts->account];
        thread->heartbeat_count = facts->heartbeat_count;
        thread->name = facts->name && thread->tid ? facts->name : thread->name;
        ARRAY_EACH (stall, &facts->stalls)
            if (rows && ARRAY_PUSH(&copy->markers, *stall) < 0)
                return -ENOMEM;
    }
    for (size_t i = 0; i < TROUBLE_COUNT; i++) {
        const char *end = strchr(TROUBLES[i], '?') ? "" : ".";
        if (journal->troubles[i] && profile_add_note(copy, "profd.h: %" PRIu64 " %s%s",
                                                     journal->troubles[i], TROUBLES[i], end) < 0)
            return -ENOMEM;
    }
    return 0;
}
