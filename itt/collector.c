/* A collector for Intel's ITT API, on top of profd.h.
 *
 * A program that is instrumented for VTune links a stub, which loads the library that
 * $INTEL_LIBITTNOTIFY64 names and hands it a table of function pointers to fill in. */
#include <search.h>
#include <stddef.h>

#include "include/profd.h"

enum {
    MAX_EVENTS = 65536
};

/* The stub's own types, as far as they are used here. */
struct itt_id {
    unsigned long long words[3];
};

struct itt_string {
    const char *text;
    void *wide;
    int spare;
    void *spare_too;
    struct itt_string *next;
};

struct itt_domain {
    volatile int flags; /* the stub passes on only the calls of a domain where this is not 0 */
    struct itt_string name;
};

typedef void itt_function(void);

struct itt_entry {
    const char *name;
    itt_function **slot, *initial, *fallback;
    int group;
};

struct itt_global {
    unsigned char magic[8];
    unsigned long major, minor, build;
    volatile long initialized, mutex_initialized, counter;
    pthread_mutex_t mutex;
    void *library, *error_handler;
    const char **paths;
    struct itt_entry *entries;
};

/* Domains, string handles and events are each one of these, by their name. They are never freed. */
struct object {
    struct itt_domain domain;
    int event;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *objects;
static const char *event_names[MAX_EVENTS];
static int event_count;

static int compare_objects(const void *a, const void *b)
{
    return strcmp(((const struct object *)a)->domain.name.text,
                  ((const struct object *)b)->domain.name.text);
}

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void release_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static __attribute__((constructor)) void guard_against_fork(void)
{
    pthread_atfork(take_lock, release_lock, release_lock);
}

/* NULL when memory is short. */
static struct object *intern(const char *name, size_t limit)
{
    size_t length = name ? strnlen(name, limit) : 0;
    struct object *new = name ? calloc(1, sizeof *new + length + 1) : NULL;
    if (!new)
        return NULL;
    new->domain = (struct itt_domain){1, {memcpy(new + 1, name, length)}};
    take_lock();
    struct object **found = tsearch(new, &objects, compare_objects);
    struct object *object = found ? *found : NULL;
    release_lock();
    if (object != new)
        free(new);
    return object;
}

static struct itt_domain *domain_create(const char *name)
{
    struct object *object = intern(name, SIZE_MAX);
    return object ? &object->domain : NULL;
}

static struct itt_string *string_handle_create(const char *name)
{
    struct object *object = intern(name, SIZE_MAX);
    return object ? &object->domain.name : NULL;
}

static int event_create(const char *name, int length)
{
    struct object *object = intern(name, length > 0 ? (size_t)length : SIZE_MAX);
    take_lock();
    if (object && !object->event && event_count + 1 < MAX_EVENTS) {
        object->event = ++event_count;
        event_names[object->event] = object->domain.name.text;
    }
    int event = object ? object->event : 0;
    release_lock();
    return event;
}

/* For what need not nest. */
static void tell(int kind, uint64_t key, const char *name)
{
    if (profd_attached())
        profd_abi_mark(kind, name, (uint32_t)(key * 0x9e3779b97f4a7c15U >> 32));
}

static int event_start(int event)
{
    tell(PROFD_ABI_OPEN, event, event > 0 && event < MAX_EVENTS ? event_names[event] : "[other]");
    return 0;
}

static int event_end(int event)
{
    tell(PROFD_ABI_CLOSE, event, NULL);
    return 0;
}

static const char *text_of(const struct itt_string *name)
{
    return name ? name->text : "task";
}

static void task_begin(const struct itt_domain *domain, struct itt_id id, struct itt_id parent,
                       const struct itt_string *name)
{
    (void)domain, (void)id, (void)parent;
    profd_begin(text_of(name));
}

/* It has a function for a name, and must be matched with its task_end all the same. */
static void task_begin_fn(const struct itt_domain *domain)
{
    profd_begin(domain->name.text);
}

static void task_end(void)
{
    profd_end();
}

static uint64_t key_of(const struct itt_domain *domain, const struct itt_id *id)
{
    uint64_t key = (uintptr_t)domain;
    for (size_t i = 0; id && i < sizeof id->words / sizeof *id->words; i++)
        key = key * 1000003 + id->words[i];
    return key;
}

static void task_begin_overlapped(const struct itt_domain *domain, struct itt_id id,
                                  struct itt_id parent, const struct itt_string *name)
{
    (void)parent;
    tell(PROFD_ABI_OPEN, key_of(domain, &id), text_of(name));
}

static void task_end_overlapped(const struct itt_domain *domain, struct itt_id id)
{
    tell(PROFD_ABI_CLOSE, key_of(domain, &id), NULL);
}

static void frame_begin_v3(const struct itt_domain *domain, const struct itt_id *id)
{
    tell(PROFD_ABI_OPEN, ~key_of(domain, id), domain->name.text);
}

static void frame_end_v3(const struct itt_domain *domain, const struct itt_id *id)
{
    tell(PROFD_ABI_CLOSE, ~key_of(domain, id), NULL);
}

static void marker(const struct itt_domain *domain, struct itt_id id, const struct itt_string *name)
{
    (void)id;
    profd_mark(name ? name->text : domain->name.text);
}

static void thread_set_name(const char *name)
{
    profd_name_thread(name);
}

#define PROVIDE(name)                                                                              \
    {                                                                                              \
        "__itt_" #name, (itt_function *)(name)                                                     \
    }

static const struct {
    const char *name;
    itt_function *function;
} PROVIDED[] = {
    PROVIDE(domain_create),
    PROVIDE(string_handle_create),
    PROVIDE(event_create),
    PROVIDE(event_start),
    PROVIDE(event_end),
    PROVIDE(task_begin),
    PROVIDE(task_begin_fn),
    PROVIDE(task_end),
    PROVIDE(task_begin_overlapped),
    PROVIDE(task_end_overlapped),
    PROVIDE(frame_begin_v3),
    PROVIDE(frame_end_v3),
    PROVIDE(marker),
    PROVIDE(thread_set_name),
};

/* Called once for each stub in the process. */
__attribute__((visibility("default"))) void __itt_api_init(struct itt_global *global, int groups)
{
    (void)groups;
    for (struct itt_entry *entry = global->entries; entry->name; entry++) {
        itt_function *function = entry->fallback;
        for (size_t i = 0; i < sizeof PROVIDED / sizeof *PROVIDED; i++)
            if (!strcmp(entry->name, PROVIDED[i].name))
                function = PROVIDED[i].function;
        *entry->slot = function;
    }
}
