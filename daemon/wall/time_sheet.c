#include "daemon/wall/time_sheet.h"

#include <sys/param.h>

#include "common/base/clock.h"
#include "daemon/target/kernel.h"

enum {
    FULL_WAITS = 32,
    TELLING_WAITS = 8,
    FULL_LOOKS = 256,
    /* Waits get at most this many times their claims, and a few periods. More than that is not
     * chance, but time that looks cannot see. */
    MAX_GAIN = 3,
    CHANCE_PERIODS = 8,
};

static const struct sheet_place NOWHERE = {PROFILE_NONE};

void time_sheet_init(struct time_sheet *sheet, uint64_t period_ns, struct sheet_reading first)
{
    *sheet =
        (struct time_sheet){period_ns, first, first.time_ns, first.time_ns, .last_seen = NOWHERE};
}

void time_sheet_deinit(struct time_sheet *sheet)
{
    ARRAY_FREE(&sheet->entries);
}

static struct sheet_entry *present_wait(const struct time_sheet *sheet)
{
    return sheet->asleep ? &sheet->entries.items[sheet->entries.count - 1] : NULL;
}

struct sheet_place *time_sheet_wait(struct time_sheet *sheet)
{
    return sheet->asleep ? &present_wait(sheet)->place : NULL;
}

void time_sheet_hold(struct time_sheet *sheet, uint64_t time_ns)
{
    if (time_ns <= sheet->looked_ns)
        return;
    sheet->looked_ns = time_ns;
    if (!sheet->asleep)
        return; /* the next reading that differs will tell how it was spent */
    present_wait(sheet)->lasted = true;
    present_wait(sheet)->held_ns += time_ns - sheet->last.time_ns;
    sheet->last.time_ns = time_ns;
}

void time_sheet_wake(struct time_sheet *sheet)
{
    sheet->woken |= sheet->asleep;
    sheet->asleep = false;
}

static void add_delay(struct time_sheet *sheet, uint64_t end_ns, uint64_t delay_ns,
                      struct sheet_place place)
{
    sheet->delay_ns += delay_ns;
    struct sheet_entry entry = {end_ns, sheet->delay_ns, 0, place, STATE_RUNNABLE};
    if (sheet->delay_ns >= sheet->period_ns / 2 && ARRAY_PUSH(&sheet->entries, entry) == 0)
        sheet->delay_ns = 0;
}

void time_sheet_advance(struct time_sheet *sheet, struct sheet_reading reading,
                        enum sighting sighting, struct sheet_place place)
{
    bool waited = sheet->asleep || sheet->woken;
    struct sheet_entry none = {.place = NOWHERE};
    struct sheet_entry *wait = waited ? &sheet->entries.items[sheet->entries.count - 1] : &none;
    struct sheet_reading last = sheet->last;
    reading.time_ns = MAX(reading.time_ns, sheet->looked_ns);
    uint64_t span_ns = reading.time_ns - last.time_ns, held_ns = wait->held_ns;
    /* A thread that calls exec brings its own past to its leader's id. */
    if (reading.cpu_ns - last.cpu_ns > span_ns + held_ns + NS_PER_S ||
        reading.delay_ns < last.delay_ns)
        last = reading;
    uint64_t cpu_ns = reading.cpu_ns - last.cpu_ns;
    uint64_t delay_ns = MIN(reading.delay_ns - last.delay_ns,
                            reading.time_ns - MIN(sheet->written_ns, last.time_ns));
    int64_t blocked_ns = (int64_t)(span_ns - cpu_ns - delay_ns);
    /* A thread that has been woken shows it only when it gets a CPU. */
    if (blocked_ns < 0) {
        uint64_t early_ns = MIN(held_ns, (uint64_t)-blocked_ns);
        wait->held_ns -= early_ns;
        blocked_ns += (int64_t)early_ns;
    }
    sheet->pool_ns += blocked_ns;
    add_delay(sheet, reading.time_ns - MIN(cpu_ns, span_ns), delay_ns, wait->place);

    struct sheet_entry entry = {reading.time_ns, reading.time_ns - sheet->looked_ns, 0, place,
                                STATE_BLOCKED};
    bool waits = sighting != SEEN_RUNNING && ARRAY_PUSH(&sheet->entries, entry) == 0;
    sheet->asleep = waits && sighting == SEEN_BLOCKED;
    sheet->woken = false;
    sheet->waits += waits;
    sheet->looks++;
    sheet->longest_ns = MAX(sheet->longest_ns, entry.span_ns);
    sheet->last = reading;
    sheet->looked_ns = reading.time_ns;
}

void time_sheet_sample(struct time_sheet *sheet, uint64_t time_ns, struct sheet_place place)
{
    sheet->last_seen = place;
    for (size_t i = sheet->entries.count; i-- > 0;) {
        struct sheet_entry *entry = &sheet->entries.items[i];
        if (entry->time_ns > time_ns)
            continue;
        if (entry->state == STATE_BLOCKED || entry->place.node != PROFILE_NONE)
            break;
        entry->place = place;
    }
}

void time_sheet_never_blocked(struct time_sheet *sheet)
{
    /* What the last reading lacks of its CPU time has to stay, since the next will have it. */
    int64_t taken_ns = sheet->pool_ns - (int64_t)KERNEL_TICK_MAX_NS / 2;
    if (taken_ns <= 0 || sheet->asleep)
        return;
    sheet->pool_ns -= taken_ns;
    add_delay(sheet, sheet->last.time_ns, taken_ns, NOWHERE);
}

bool time_sheet_is_full(const struct time_sheet *sheet)
{
    return sheet->waits >= FULL_WAITS || sheet->looks >= FULL_LOOKS;
}

static struct sheet_place place_of_delay(const struct time_sheet *sheet, size_t index)
{
    for (; index < sheet->entries.count; index++)
        if (sheet->entries.items[index].place.node != PROFILE_NONE)
            return sheet->entries.items[index].place;
    return sheet->asleep || sheet->woken ? sheet->entries.items[sheet->entries.count - 1].place
                                         : sheet->last_seen;
}

struct output {
    sheet_writer *write;
    void *context;
    uint64_t written_ns, end_ns;
};

/* Rows do not overlap: one that would begin too early is moved on. */
static void put(struct output *output, uint64_t end_ns, uint64_t time_ns, struct sheet_place place,
                enum profile_state state)
{
    if (!time_ns || place.node == PROFILE_NONE)
        return;
    uint64_t start_ns = MAX(output->written_ns, end_ns - MIN(end_ns, time_ns));
    output->written_ns = MAX(start_ns, MIN(start_ns + time_ns, output->end_ns));
    output->write(output->context,
                  &(struct profile_wait){start_ns, output->written_ns - start_ns, place.node,
                                         place.labels, state},
                  time_ns);
}

/* A part of the pool, and the waits' claims on it. */
struct pot {
    uint64_t claimed_ns, left_ns;
};

/* The one that goes on may yet turn out to be long. So may one that a single look has met, and it
 * is taken to be if most waits in its place are. */
static bool is_long(const struct time_sheet *sheet, const struct sheet_entry *wait)
{
    if (wait->lasted || wait == present_wait(sheet))
        return true;
    int lead = 0;
    ARRAY_EACH (other, &sheet->entries)
        if (other != wait && other->state == STATE_BLOCKED && other->place.node == wait->place.node)
            lead += other->lasted ? 1 : -1;
    return lead > 0;
}

/* Whether `count` waits that outlasted a look can have begun and ended so much further out than
 * they claim. Each end is off by less than the time between two looks. */
static bool is_chance(const struct time_sheet *sheet, uint32_t count, const struct pot *pot)
{
    double excess_ns = (double)pot->left_ns - (double)(pot->claimed_ns + sheet->longest_ns);
    return excess_ns <= 0 ||
           excess_ns * excess_ns * count <= (double)pot->claimed_ns * (double)pot->claimed_ns;
}

/* Looks tend to come when a thread that wakes often is in the run queue, and so to miss its brief
 * waits; one that outlasts a look cannot be missed. So where brief waits are many, or the others
 * would gain too much, those get just what they claim. `pots` has the brief ones' first. */
static void fill_pots(const struct time_sheet *sheet, struct pot *pots)
{
    uint32_t counts[2] = {0};
    ARRAY_EACH (entry, &sheet->entries) {
        if (entry->state != STATE_BLOCKED)
            continue;
        pots[is_long(sheet, entry)].claimed_ns += entry->span_ns;
        counts[is_long(sheet, entry)]++;
    }
    uint64_t claimed_ns = pots[0].claimed_ns + pots[1].claimed_ns;
    if (!claimed_ns)
        return;
    uint64_t drawn_ns = MIN((uint64_t)MAX(sheet->pool_ns, 0),
                            MAX_GAIN * claimed_ns + CHANCE_PERIODS * sheet->period_ns);
    pots[1].left_ns = (__uint128_t)drawn_ns * pots[1].claimed_ns / claimed_ns;
    if (!is_chance(sheet, counts[1], &pots[1]) ||
        (counts[0] >= TELLING_WAITS &&
         drawn_ns > pots[1].claimed_ns + pots[0].claimed_ns / MAX_GAIN))
        pots[1].left_ns = pots[1].claimed_ns;
    pots[0].left_ns = pots[0].claimed_ns ? drawn_ns - pots[1].left_ns : 0;
}

/* Returns how much it has drawn from the pool. */
static uint64_t put_entries(const struct time_sheet *sheet, struct output *output)
{
    struct pot pots[2] = {0};
    fill_pots(sheet, pots);
    uint64_t drawn_ns = pots[0].left_ns + pots[1].left_ns;
    ARRAY_EACH (entry, &sheet->entries) {
        if (entry->state == STATE_RUNNABLE) {
            put(output, entry->time_ns, entry->span_ns,
                place_of_delay(sheet, entry - sheet->entries.items), STATE_RUNNABLE);
            continue;
        }
        uint64_t held_ns = entry->held_ns;
        struct pot *pot = &pots[is_long(sheet, entry)];
        uint64_t share_ns =
            pot->claimed_ns ? (__uint128_t)pot->left_ns * entry->span_ns / pot->claimed_ns : 0;
        pot->left_ns -= share_ns;
        pot->claimed_ns -= entry->span_ns;
        if (entry == present_wait(sheet))
            held_ns += output->end_ns - sheet->last.time_ns;
        put(output, entry->time_ns + held_ns, share_ns + held_ns, entry->place, STATE_BLOCKED);
    }
    return drawn_ns;
}

static void start_over(struct time_sheet *sheet, struct sheet_place place)
{
    if (sheet->asleep)
        sheet->entries.items[0] =
            (struct sheet_entry){sheet->last.time_ns, 0, 0, place, STATE_BLOCKED};
    sheet->entries.count = sheet->asleep;
    sheet->woken = false;
    sheet->longest_ns = sheet->looks = sheet->waits = 0;
}

void time_sheet_flush(struct time_sheet *sheet, sheet_writer *write, void *context)
{
    struct output output = {write, context, sheet->written_ns, sheet->last.time_ns};
    sheet->pool_ns -= (int64_t)put_entries(sheet, &output);
    sheet->pool_ns = MIN(sheet->pool_ns, (int64_t)(CHANCE_PERIODS * sheet->period_ns));
    sheet->written_ns = output.written_ns;
    start_over(sheet, sheet->asleep ? present_wait(sheet)->place : NOWHERE);
}

void time_sheet_restart(struct time_sheet *sheet, struct sheet_place place)
{
    sheet->last.time_ns = sheet->looked_ns = sheet->written_ns = sheet->delay_ns = 0;
    sheet->pool_ns = 0;
    sheet->last_seen = NOWHERE;
    start_over(sheet, place);
}

void time_sheet_preview(const struct time_sheet *sheet, uint64_t end_ns, sheet_writer *write,
                        void *context)
{
    struct output output = {write, context, sheet->written_ns, MAX(end_ns, sheet->last.time_ns)};
    put_entries(sheet, &output);
    /* One that is not blocked, and has had no tick since, is in the run queue. */
    uint64_t still_ns = sheet->asleep ? 0 : sheet->looked_ns - sheet->last.time_ns;
    put(&output, output.end_ns,
        sheet->delay_ns + (still_ns > KERNEL_TICK_MAX_NS / 2 ? still_ns : 0),
        place_of_delay(sheet, sheet->entries.count), STATE_RUNNABLE);
}
