#include "common/view/stacks.h"

#include <errno.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/hash.h"
#include "common/base/text.h"
#include "common/view/amount.h"
#include "common/view/heading.h"
#include "common/view/json_report.h"

#define NAMED_THREADS 8 /* of a group, on a terminal */
#define NAME_COLUMNS 44

struct member {
    const struct profile_marker *marker;
    uint64_t key; /* of its state and its stack */
    pid_t tid;
};

struct group {
    const struct member *members;
    size_t count;
    bool sleeps;
};

struct stacks {
    const struct profile *profile;
    ARRAY(struct member) members;
    ARRAY(struct group) groups;
};

/* Goes through a stack from its leaf, inlined calls included. */
struct frame_cursor {
    uint32_t node;
    const struct profile_frame *frame;
};

static bool next_frame(const struct profile *profile, struct frame_cursor *cursor)
{
    if (cursor->frame && cursor->frame->inlined_into != PROFILE_NONE) {
        cursor->frame = &profile->frames.items[cursor->frame->inlined_into];
        return true;
    }
    if (cursor->node == PROFILE_NONE)
        return false;
    const struct profile_node *node = &profile->nodes.items[cursor->node];
    *cursor = (struct frame_cursor){node->parent, &profile->frames.items[node->frame]};
    return true;
}

static uint64_t key_of(const struct profile *profile, const struct profile_marker *marker)
{
    uint64_t key = marker->name;
    for (struct frame_cursor at = {marker->node}; next_frame(profile, &at);) {
        uint64_t parts[] = {key, at.frame->function, at.frame->line};
        key = hash_bytes(parts, sizeof parts);
    }
    return key;
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    return ORDER(a->key, b->key) ?: ORDER(a->tid, b->tid);
}

/* What stands out comes first: threads that are not asleep, then rare stacks. */
static int compare_groups(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    return ORDER(a->sleeps, b->sleeps)
               ?: ORDER(a->count, b->count) ?: ORDER(a->members->tid, b->members->tid);
}

static void stacks_deinit(struct stacks *stacks)
{
    ARRAY_FREE(&stacks->members);
    ARRAY_FREE(&stacks->groups);
}

static int stacks_init(struct stacks *stacks, const struct profile *profile)
{
    *stacks = (struct stacks){profile};
    ARRAY_EACH (marker, &profile->markers)
        if (marker->thread != PROFILE_NONE &&
            ARRAY_PUSH(&stacks->members,
                       (struct member){marker, key_of(profile, marker),
                                       profile->threads.items[marker->thread].tid}) < 0)
            return -ENOMEM;
    ARRAY_SORT(&stacks->members, compare_members);
    ARRAY_EACH (member, &stacks->members) {
        bool sleeps = !strcmp(profile_text(profile, member->marker->name), "sleeping");
        if ((member == stacks->members.items || member->key != member[-1].key) &&
            ARRAY_PUSH(&stacks->groups, (struct group){member, 0, sleeps}) < 0)
            return -ENOMEM;
        stacks->groups.items[stacks->groups.count - 1].count++;
    }
    ARRAY_SORT(&stacks->groups, compare_groups);
    return 0;
}

static void print_threads(const struct screen *screen, const struct profile *profile,
                          const struct group *group)
{
    size_t shown = screen->terminal && group->count > NAMED_THREADS ? NAMED_THREADS : group->count;
    screen_style(screen, STYLE_BOLD);
    fprintf(screen->stream, "\n%zu ", group->count);
    text_write_fitted(screen->stream, profile_text(profile, group->members->marker->name),
                      TEXT_UNLIMITED);
    screen_style(screen, STYLE_PLAIN);
    for (size_t i = 0; i < shown; i++) {
        fputs(i ? ", " : ": ", screen->stream);
        text_write_fitted(screen->stream,
                          heading_thread(profile, group->members[i].marker->thread).text,
                          TEXT_UNLIMITED);
    }
    if (shown < group->count)
        fprintf(screen->stream, " and %zu more", group->count - shown);
    fputc('\n', screen->stream);
}

static void print_frame(const struct screen *screen, const struct profile *profile,
                        const struct profile_frame *frame, size_t repeats)
{
    const struct profile_function *function = &profile->functions.items[frame->function];
    struct label place;
    if (frame->line && function->file)
        snprintf(place.text, sizeof place.text, "%s:%u",
                 basename(profile_text(profile, function->file)), frame->line);
    else
        snprintf(place.text, sizeof place.text, "%s",
                 function->kind == FUNCTION_UNNAMED
                     ? ""
                     : profile_function_place(profile, frame->function));
    size_t used = fprintf(screen->stream, "    ");
    used += text_write_fitted(screen->stream, profile_text(profile, function->name),
                              screen_room(screen, used));
    if (repeats > 1)
        used += fprintf(screen->stream, " (%zu times)", repeats);
    size_t gap = used < NAME_COLUMNS ? NAME_COLUMNS + 2 - used : 2;
    if (*place.text && screen_room(screen, used + gap) >= strlen(place.text)) {
        screen_style(screen, STYLE_DIM);
        fprintf(screen->stream, "%*s", (int)gap, "");
        text_write_fitted(screen->stream, place.text, TEXT_UNLIMITED);
        screen_style(screen, STYLE_PLAIN);
    }
    fputc('\n', screen->stream);
}

static void print_stack(const struct screen *screen, const struct profile *profile, uint32_t node)
{
    struct frame_cursor at = {node};
    for (bool more = next_frame(profile, &at); more;) {
        const struct profile_frame *frame = at.frame;
        size_t repeats = 1;
        while ((more = next_frame(profile, &at)) && at.frame == frame)
            repeats++;
        print_frame(screen, profile, frame, repeats);
    }
}

static void print(FILE *stream, const struct stacks *stacks)
{
    const struct profile *profile = stacks->profile;
    struct screen screen = screen_of(stream);
    text_write_fitted(stream, heading_target(profile).text, TEXT_UNLIMITED);
    fprintf(stream, ": %zu thread%s at %s\n", stacks->members.count,
            stacks->members.count == 1 ? "" : "s",
            amount_date(profile->recording.start_unix_ns).text);
    ARRAY_EACH (group, &stacks->groups) {
        print_threads(&screen, profile, group);
        print_stack(&screen, profile, group->members->marker->node);
    }
}

static json_t *group_json(const struct profile *profile, const struct group *group)
{
    json_t *threads = json_array(), *frames = json_array();
    for (size_t i = 0; i < group->count; i++) {
        const struct profile_thread *thread =
            &profile->threads.items[group->members[i].marker->thread];
        threads = json_push(
            threads, json_pack("{ss si si sb}", "name", profile_text(profile, thread->name), "tid",
                               thread->tid, "pid", profile->processes.items[thread->process].pid,
                               "main", thread->main));
    }
    for (struct frame_cursor at = {group->members->marker->node}; next_frame(profile, &at);) {
        uint32_t file = profile->functions.items[at.frame->function].file;
        frames =
            json_push(frames, json_join(json_report_function(profile, at.frame->function),
                                        json_pack("{ss sI}", "file", profile_text(profile, file),
                                                  "line", (json_int_t)at.frame->line)));
    }
    return json_pack("{ss so so}", "state", profile_text(profile, group->members->marker->name),
                     "threads", threads, "frames", frames);
}

int stacks_write(FILE *stream, const struct profile *profile, bool json)
{
    AUTO(stacks_deinit) struct stacks stacks;
    if (stacks_init(&stacks, profile) < 0)
        return -ENOMEM;
    if (!json) {
        print(stream, &stacks);
        return 0;
    }
    struct json_report report = json_report_begin(
        stream, json_pack("{sI}", "time_unix_ns", (json_int_t)profile->recording.start_unix_ns));
    json_report_list(&report, "stacks");
    ARRAY_EACH (group, &stacks.groups)
        json_report_row(&report, group_json(profile, group));
    return json_report_end(&report);
}
