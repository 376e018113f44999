#include "daemon/push/sender.h"

#include <errno.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/random.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/command.h"
#include "daemon/push/courier.h"
#include "daemon/push/spool.h"
#include "daemon/service/supervisor.h"

#define FIRST_PAUSE_NS (250 * NS_PER_MS)
#define LONGEST_PAUSE_NS (30 * NS_PER_S)
#define BYTES_PER_S (2 << 20) /* half of what Pyroscope grants a tenant by default */
#define REPEAT_NS (600 * NS_PER_S)

/* Each kind of trouble is logged when it begins, and then rarely. */
enum topic {
    TOPIC_DISK = SENDER_LOSS_COUNT,
    TOPIC_SERVER, /* plus the outcome */
    TOPIC_COUNT = TOPIC_SERVER + DELIVERY_REJECTED
};

struct sender {
    pthread_t thread;
    struct courier courier;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    struct push_settings settings;
    struct spool spool;
    struct sender_health health;
    uint64_t next_ns, pause_ns; /* the pause is 0 while all is well */
    uint64_t logged_ns[TOPIC_COUNT];
    bool ending;
};

static bool is_news(struct sender *sender, int topic)
{
    uint64_t now_ns = clock_now_ns();
    if (sender->logged_ns[topic] && now_ns - sender->logged_ns[topic] < REPEAT_NS)
        return false;
    sender->logged_ns[topic] = now_ns;
    return true;
}

static void count_loss(struct sender *sender, enum sender_loss loss, size_t count, const char *why)
{
    sender->health.lost[loss] += count;
    if (count && is_news(sender, loss))
        supervisor_warn("push: dropped %zu profile%s: %s", count, count == 1 ? "" : "s", why);
}

static void keep_within_limits(struct sender *sender)
{
    uint64_t now_ns = clock_read_ns(CLOCK_REALTIME);
    count_loss(sender, SENDER_EXPIRED,
               spool_drop_before(&sender->spool, now_ns - MIN(now_ns, sender->settings.max_age_ns)),
               "older than max-age");
    count_loss(sender, SENDER_SPOOL_FULL,
               spool_drop_beyond(&sender->spool, sender->settings.spool_bytes),
               "the spool is full");
}

/* The jitter keeps a fleet from returning all at once. */
static void back_off(struct sender *sender, uint64_t at_least_ns)
{
    uint64_t random = 0;
    (void)!getrandom(&random, sizeof random, GRND_NONBLOCK);
    sender->pause_ns = MIN(2 * sender->pause_ns ?: FIRST_PAUSE_NS, LONGEST_PAUSE_NS);
    sender->next_ns =
        clock_now_ns() + MAX(sender->pause_ns - random % (sender->pause_ns / 2), at_least_ns);
}

static void note_success(struct sender *sender)
{
    sender->health.sent++;
    sender->health.last_sent_unix_ns = clock_read_ns(CLOCK_REALTIME);
    sender->pause_ns = 0;
    bool troubled = false;
    for (int topic = TOPIC_SERVER; topic < TOPIC_COUNT; topic++) {
        troubled |= sender->logged_ns[topic] != 0;
        sender->logged_ns[topic] = 0;
    }
    if (!troubled)
        return;
    command_say("push: the server takes profiles again");
    spool_release_held(&sender->spool);
}

static void settle(struct sender *sender, struct spool_entry *entry,
                   const struct delivery *delivery)
{
    if (delivery->outcome == DELIVERY_DONE || delivery->outcome == DELIVERY_REJECTED) {
        spool_remove(&sender->spool, entry);
        if (delivery->outcome == DELIVERY_DONE)
            note_success(sender);
        else
            count_loss(sender, SENDER_REJECTED, 1, delivery->trouble.message);
        return;
    }
    sender->health.failed_attempts++;
    entry->attempts += delivery->outcome == DELIVERY_DEFERRED;
    /* Not tried again until a later parcel has shown that the way is open. */
    entry->held = delivery->outcome == DELIVERY_BARRED;
    back_off(sender, delivery->retry_after_ns);
    if (is_news(sender, TOPIC_SERVER + (int)delivery->outcome))
        supervisor_warn("push: profiles wait in %s: %s", sender->spool.path,
                        delivery->trouble.message);
}

/* Lets go of the lock meanwhile. */
static void send_entry(struct sender *sender, struct spool_entry *entry)
{
    struct push_settings settings = sender->settings;
    uint64_t start_ns = clock_now_ns();
    entry->sending = true;
    pthread_mutex_unlock(&sender->lock);

    AUTO_FREE char *bytes = NULL;
    struct parcel parcel = {0};
    struct delivery delivery = {DELIVERY_UNANSWERED};
    int result = spool_read(&sender->spool, entry, &bytes);
    if (result == 0 && !parcel_open(&parcel, bytes, entry->length))
        result = -EBADMSG;
    if (result == 0)
        delivery = courier_post(&sender->courier, &settings, &parcel);
    else
        error_system(&delivery.trouble, result, "cannot read one");

    pthread_mutex_lock(&sender->lock);
    entry->sending = false;
    sender->next_ns = start_ns + parcel.uncompressed_bytes * NS_PER_S / BYTES_PER_S;
    if (result != -EBADMSG) {
        settle(sender, entry, &delivery);
        return;
    }
    spool_remove(&sender->spool, entry);
    count_loss(sender, SENDER_DAMAGED, 1, "its file in the spool is damaged");
}

static void *run(void *argument)
{
    struct sender *sender = argument;
    pthread_setname_np(pthread_self(), "profd-push");
    pthread_mutex_lock(&sender->lock);
    for (;;) {
        keep_within_limits(sender);
        struct spool_entry *entry = spool_next(&sender->spool);
        uint64_t now_ns = clock_now_ns();
        if (sender->ending && (!entry || sender->pause_ns ||
                               MAX(now_ns, sender->next_ns) >= sender->courier.give_up_ns))
            break;
        struct timespec next = clock_timespec(sender->next_ns);
        if (!entry)
            pthread_cond_wait(&sender->changed, &sender->lock);
        else if (now_ns < sender->next_ns)
            pthread_cond_clockwait(&sender->changed, &sender->lock, CLOCK_MONOTONIC, &next);
        else
            send_entry(sender, entry);
    }
    pthread_mutex_unlock(&sender->lock);
    return NULL;
}

static void sender_free(struct sender *sender)
{
    spool_close(&sender->spool);
    courier_deinit(&sender->courier);
    free(sender);
}

int sender_create(const struct push_settings *settings, struct sender **created,
                  struct error *error)
{
    struct sender *sender = malloc(sizeof *sender);
    if (!sender)
        return error_system(error, -ENOMEM, "cannot start pushing");
    *sender = (struct sender){.lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER,
                              .settings = *settings};
    int result =
        spool_open(&sender->spool, settings->spool, error) ?: courier_init(&sender->courier, error);
    if (result == 0 && (result = -pthread_create(&sender->thread, NULL, run, sender)) < 0)
        error_system(error, result, "cannot start pushing");
    if (result < 0)
        sender_free(sender);
    else
        *created = sender;
    return result;
}

void sender_destroy(struct sender *sender, uint64_t grace_ns)
{
    pthread_mutex_lock(&sender->lock);
    sender->ending = true;
    sender->courier.give_up_ns = clock_now_ns() + grace_ns;
    pthread_cond_signal(&sender->changed);
    pthread_mutex_unlock(&sender->lock);
    pthread_join(sender->thread, NULL);
    if (sender->spool.count)
        command_say("push: %zu still to be sent from %s%s", sender->spool.count, sender->spool.path,
                    sender->spool.memory_bytes ? "; those that it had no room for are lost" : "");
    sender_free(sender);
}

void sender_change(struct sender *sender, const struct push_settings *settings)
{
    pthread_mutex_lock(&sender->lock);
    sender->settings = *settings;
    sender->next_ns = sender->pause_ns = 0;
    spool_release_held(&sender->spool);
    pthread_cond_signal(&sender->changed);
    pthread_mutex_unlock(&sender->lock);
}

void sender_add(void *opaque, char *bytes, size_t length, uint64_t time_unix_ns)
{
    struct sender *sender = opaque;
    struct error error;
    struct spool_entry *entry = bytes ? spool_entry_create(bytes, length, time_unix_ns) : NULL;
    int result = entry ? spool_write(&sender->spool, entry, &error) : 0;
    pthread_mutex_lock(&sender->lock);
    if (result < 0 && is_news(sender, TOPIC_DISK))
        supervisor_warn("push: %s; profiles wait in memory", error.message);
    if (entry)
        spool_insert(&sender->spool, entry);
    else
        count_loss(sender, SENDER_NO_MEMORY, 1, "memory is short");
    keep_within_limits(sender);
    pthread_cond_signal(&sender->changed);
    pthread_mutex_unlock(&sender->lock);
}

struct sender_health sender_health(struct sender *sender)
{
    pthread_mutex_lock(&sender->lock);
    struct sender_health health = sender->health;
    health.waiting = sender->spool.count;
    health.waiting_bytes = sender->spool.bytes;
    pthread_mutex_unlock(&sender->lock);
    return health;
}
