#include "daemon/markers/markers.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/markers/speaker.h"

#define FIRST_SEARCH_NS (10 * NS_PER_MS) /* many processes are gone by then */
#define SEARCH_INTERVAL_NS (500 * NS_PER_MS)
#define WIDE_SEARCH_INTERVAL_NS (5 * NS_PER_S)
#define LOOK_INTERVAL_NS (40 * NS_PER_MS)
#define HURRIED_INTERVAL_NS (4 * NS_PER_MS)
#define BUSY_INTERVAL_NS (20 * NS_PER_MS)
#define BUSY_AFTERMATH_NS (2 * NS_PER_S)
enum {
    SEARCH_AGE_SHARE = 4,
    HURRIED_BYTES = 64 << 10,
};

/* A process of the recording. It may come to use profd.h at any time, by exec or dlopen. */
struct candidate {
    pid_t pid;
    clockid_t clock;
    uint64_t since_ns, due_ns, cpu_ns;
};

struct markers {
    struct speaker_context context;
    ARRAY(struct candidate) candidates;
    size_t known_records;
    ARRAY(struct speaker *) speakers;
    struct map speaker_index; /* the newest of each pid */
    size_t read_bytes;        /* the most that a ring held at the last drain */
    uint64_t busy_ns;
    bool begun, stopped;
};

static struct intake *intake_of(const struct markers *markers)
{
    return markers->context.journal.intake;
}

static struct speaker *find_speaker(const struct markers *markers, pid_t pid)
{
    uint32_t index = map_get(&markers->speaker_index, pid);
    return index == MAP_ABSENT ? NULL : markers->speakers.items[index];
}

static struct speaker *add_speaker(struct markers *markers, pid_t pid, uint64_t state)
{
    struct speaker *speaker = speaker_create(&markers->context, pid, state);
    if (speaker && ARRAY_PUSH(&markers->speakers, speaker) < 0)
        speaker_destroy(TAKE(speaker));
    if (speaker)
        map_put(&markers->speaker_index, pid, markers->speakers.count - 1);
    markers->busy_ns = clock_now_ns();
    return speaker;
}

static bool is_covered(const struct markers *markers, pid_t pid)
{
    const struct books *books = intake_of(markers)->books;
    return markers->context.wide || markers->context.processes->children ||
           (books->processes.count && books->processes.items[0].pid == pid);
}

static void admit_arrivals(struct markers *markers)
{
    struct arrival arrival;
    for (int i = 0; i < PROFD_ABI_SEATS && markers->context.hall &&
                    hall_admit(markers->context.hall, &arrival);
         i++) {
        struct speaker *speaker = find_speaker(markers, arrival.pid);
        if (speaker &&
            (speaker->channel.seat || speaker->ended_ns || !process_image_stands(&speaker->image)))
            speaker_end(TAKE(speaker), arrival.joined_ns);
        speaker = speaker ?: add_speaker(markers, arrival.pid, 0);
        if (speaker)
            speaker_seat(speaker, &arrival);
        close(arrival.fd);
        if (speaker && !is_covered(markers, arrival.pid)) {
            channel_close(&speaker->channel);
            speaker_end(speaker, arrival.joined_ns);
        }
    }
}

/* Returns whether the process is still there. */
static bool search(struct markers *markers, struct candidate *candidate, uint64_t now_ns)
{
    uint64_t longest_ns = markers->context.wide ? WIDE_SEARCH_INTERVAL_NS : SEARCH_INTERVAL_NS;
    candidate->due_ns = now_ns + MIN((now_ns - candidate->since_ns) / SEARCH_AGE_SHARE, longest_ns);
    const struct speaker *speaker = find_speaker(markers, candidate->pid);
    if (speaker && !speaker->ended_ns) {
        candidate->since_ns = now_ns; /* should it call exec, the next program is soon found */
        candidate->cpu_ns = 0;
        return true;
    }
    uint64_t cpu_ns = clock_read_ns(candidate->clock);
    if (cpu_ns == candidate->cpu_ns || !cpu_ns)
        return cpu_ns != 0;
    candidate->cpu_ns = cpu_ns;
    const struct credentials *owner = &markers->context.processes->owner;
    uint64_t state = speaker_detect(&markers->context, candidate->pid);
    struct speaker *found = state && access_check(owner, candidate->pid, NULL) == 0
                                ? add_speaker(markers, candidate->pid, state)
                                : NULL;
    if (found)
        found->found_late = markers->begun;
    return true;
}

static void add_candidates(struct markers *markers, const struct books *books, uint64_t now_ns)
{
    for (; markers->known_records < books->processes.count; markers->known_records++) {
        struct candidate candidate = {books->processes.items[markers->known_records].pid,
                                      .since_ns = now_ns};
        candidate.due_ns = markers->begun ? now_ns + FIRST_SEARCH_NS : 0;
        if (candidate.pid > 0 && clock_getcpuclockid(candidate.pid, &candidate.clock) == 0)
            ARRAY_PUSH(&markers->candidates, candidate);
    }
}

static void search_candidates(struct markers *markers, uint64_t now_ns)
{
    add_candidates(markers, intake_of(markers)->books, now_ns);
    ARRAY_KEEP(candidate, &markers->candidates,
               now_ns < candidate->due_ns || search(markers, candidate, now_ns));
}

/* What was set before the recording has to be known by its first sample. */
void markers_catch_up(struct markers *markers)
{
    admit_arrivals(markers);
    if (markers->begun || markers->stopped)
        return;
    search_candidates(markers, clock_now_ns());
    ARRAY_EACH (speaker, &markers->speakers)
        speaker_look(*speaker, clock_now_ns());
    markers->begun = true;
}

static void record_name(struct markers *markers, const struct speaker *speaker)
{
    struct journal *journal = &markers->context.journal;
    const struct track_owner *owner = &speaker->owner;
    if (owner->name.length)
        journal_name_process(journal, journal_record(journal, owner->pid, owner->command),
                             &owner->name);
}

/* An ended speaker stays until the engine has drained past its end, and its samples are stored. */
static void sweep(struct markers *markers, bool all)
{
    const struct intake *intake = intake_of(markers);
    size_t count = 0;
    ARRAY_EACH (speaker, &markers->speakers) {
        if (all || ((*speaker)->ended_ns && (*speaker)->ended_ns <= intake->drain_ns &&
                    !intake->waiting.count)) {
            speaker_let_go(*speaker);
            record_name(markers, *speaker);
            speaker_destroy(*speaker);
        } else {
            markers->speakers.items[count++] = *speaker;
        }
    }
    if (count == markers->speakers.count)
        return;
    markers->speakers.count = count;
    map_deinit(&markers->speaker_index);
    for (size_t i = 0; i < count; i++)
        map_put(&markers->speaker_index, markers->speakers.items[i]->owner.pid, i);
}

/* A process's events must not come before the roster knows it, or it would be entered twice. */
static void enrol_arrivals(struct markers *markers)
{
    struct roster *roster = markers->context.roster;
    bool unknown = false;
    ARRAY_EACH (speaker, &markers->speakers) {
        unknown |= !(*speaker)->enrolled && !roster_find(roster, (*speaker)->owner.pid);
        (*speaker)->enrolled = true;
    }
    if (unknown && !roster->relieved && roster->context.children)
        roster_search(roster, true);
}

void markers_drain(struct markers *markers, bool thorough)
{
    if (markers->stopped)
        return;
    markers_catch_up(markers);
    uint64_t now_ns = clock_now_ns();
    search_candidates(markers, now_ns);
    enrol_arrivals(markers);
    markers->read_bytes = 0;
    ARRAY_EACH (each, &markers->speakers) {
        struct speaker *speaker = *each;
        speaker->roll_call_ns = thorough ? 0 : speaker->roll_call_ns;
        if (thorough || now_ns >= speaker->looked_ns + LOOK_INTERVAL_NS ||
            (speaker->offered && !speaker->channel.seat))
            speaker_look(speaker, now_ns);
        size_t bytes = speaker_read(speaker, intake_of(markers)->drain_ns);
        markers->read_bytes = MAX(markers->read_bytes, bytes);
        markers->busy_ns = bytes || speaker->has_loop ? now_ns : markers->busy_ns;
        if (!thorough)
            continue;
        record_name(markers, speaker);
        ARRAY_EACH (track, &speaker->tracks)
            if (*track)
                track_settle(*track);
    }
    sweep(markers, false);
}

uint64_t markers_interval_ns(const struct markers *markers)
{
    if (!markers->speakers.count)
        return UINT64_MAX;
    if (markers->read_bytes > HURRIED_BYTES)
        return HURRIED_INTERVAL_NS;
    return clock_now_ns() - markers->busy_ns < BUSY_AFTERMATH_NS ? BUSY_INTERVAL_NS
                                                                 : LOOK_INTERVAL_NS;
}

/* Keeps the stack of a thread that has an event loop, should its turn prove to be a stall. */
static void see_sample(void *context, uint32_t account, const struct raw_sample *sample,
                       uint32_t node)
{
    const struct markers *markers = context;
    if (!markers->speakers.count)
        return;
    const struct books *books = intake_of(markers)->books;
    const struct books_account *thread = &books->accounts.items[account];
    const struct speaker *speaker =
        find_speaker(markers, books->processes.items[thread->process].pid);
    struct track *track = speaker ? speaker_find_track(speaker, thread->tid) : NULL;
    uint64_t weight_ns = sample->periods * markers->context.processes->period_ns;
    if (track && track->loop)
        stalls_see(&track->stalls, (struct stall_sighting){sample->time_ns, weight_ns, node});
}

int markers_create(struct intake *intake, struct roster *roster, struct tracer *tracer,
                   const struct attach_request *request, struct markers **result)
{
    struct hall *hall = request->hall ? TAKE(*request->hall) : NULL;
    bool wide = request->scope.kind != SCOPE_PROCESS;
    AUTO_FREE struct markers *markers = malloc(sizeof *markers);
    if (!markers ||
        intake_add_observer(intake, (struct intake_observer){see_sample, markers}) < 0) {
        hall_destroy(hall);
        return -ENOMEM;
    }
    *markers = (struct markers){{{intake},
                                 {intake},
                                 &roster->context,
                                 .roster = roster,
                                 .tracer = tracer,
                                 .hall = hall,
                                 .wide = wide,
                                 .yields = wide || request->kept}};
    *result = TAKE(markers);
    return 0;
}

void markers_stop(struct markers *markers)
{
    if (markers->stopped)
        return;
    admit_arrivals(markers);
    markers->stopped = true;
    ARRAY_EACH (speaker, &markers->speakers) {
        offer_withdraw(*speaker);
        speaker_let_go(*speaker);
    }
    hall_destroy(TAKE(markers->context.hall));
}

void markers_close(struct markers *markers)
{
    markers_stop(markers);
    sweep(markers, true);
    intake_remove_observer(intake_of(markers), markers);
    ARRAY_FREE(&markers->speakers);
    ARRAY_FREE(&markers->candidates);
    live_walker_deinit(&markers->context.walker);
}

void markers_destroy(struct markers *markers)
{
    journal_deinit(&markers->context.journal);
    free(markers);
}

bool markers_want_times(struct markers *markers, pid_t pid, int64_t *clock_offset_ns)
{
    markers_catch_up(markers);
    const struct speaker *speaker = find_speaker(markers, pid);
    *clock_offset_ns = speaker ? speaker->owner.clock_offset_ns : 0;
    return speaker && speaker->offered;
}

/* The speaker that tells of a process's labels at that time, or NULL. */
static struct speaker *speaker_at(struct markers *markers, pid_t pid, uint64_t time_ns)
{
    markers_catch_up(markers);
    struct speaker *speaker = find_speaker(markers, pid);
    if (!speaker || (speaker->ended_ns && time_ns > speaker->ended_ns))
        return NULL;
    if (speaker->offered && !speaker->channel.seat && speaker->looked_ns + NS_PER_MS < time_ns)
        speaker_look(speaker, clock_now_ns()); /* it may be showing a memfd by now */
    return speaker;
}

uint32_t markers_labels(struct markers *markers, pid_t pid, pid_t tid, uint64_t time_ns)
{
    struct speaker *speaker = speaker_at(markers, pid, time_ns);
    return speaker ? speaker_labels(speaker, tid, time_ns) : 0;
}

uint32_t markers_present_labels(struct markers *markers, pid_t pid, pid_t tid)
{
    struct speaker *speaker = speaker_at(markers, pid, clock_now_ns());
    return speaker ? speaker_present_labels(speaker, tid) : 0;
}

void markers_depart(struct markers *markers, pid_t pid, uint64_t time_ns,
                    struct address_space *space)
{
    admit_arrivals(markers);
    struct speaker *speaker = find_speaker(markers, pid);
    if (!speaker || !speaker->channel.seat || speaker->joined_ns > time_ns)
        return;
    if (space) {
        address_space_release(speaker->image.space);
        speaker->image.space = address_space_hold(space);
    }
    speaker_end(speaker, time_ns);
}

void markers_add(struct markers *markers, const char *name)
{
    struct journal *journal = &markers->context.journal;
    uint32_t string = journal_name(journal, name, strnlen(name, PROFD_ABI_TEXT_BYTES));
    journal_mark(journal, (struct profile_marker){clock_now_ns(), 0, PROFILE_NONE, string,
                                                  PROFILE_NONE, MARKER_INSTANT});
}

size_t markers_bytes(const struct markers *markers)
{
    size_t bytes = journal_bytes(&markers->context.journal);
    ARRAY_EACH (speaker, &markers->speakers)
        bytes += sizeof **speaker + (*speaker)->tracks.count * sizeof(struct track);
    return bytes;
}

int markers_publish(const struct markers *markers, struct profile *copy, bool rows)
{
    int result = journal_publish(&markers->context.journal, copy, rows);
    ARRAY_EACH (speaker, &markers->speakers)
        ARRAY_EACH (track, &(*speaker)->tracks)
            if (result == 0 && rows && *track)
                result = track_publish(*track, copy);
    return result;
}

void markers_cut(struct markers *markers, struct cut *cut)
{
    journal_deinit(&markers->context.journal);
    add_candidates(markers, &cut->old_books, clock_now_ns());
    markers->known_records = cut->books->processes.count;
    ARRAY_EACH (speaker, &markers->speakers) {
        (*speaker)->refused = false; /* the new window gets its own note */
        ARRAY_EACH (track, &(*speaker)->tracks)
            if (*track)
                track_cut(*track, cut);
    }
}
