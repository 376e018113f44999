#include "daemon/recording/module_cache.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "common/base/array.h"
#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/same_file.h"
#include "common/symbols/safe_open.h"
#include "daemon/recording/memory_image.h"
#include "daemon/target/mapped_file.h"

struct module_cache {
    ARRAY(struct image *) images;
    pthread_t loader;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct image *first_to_load, **end_of_queue;
    bool closing;
};

static void *load_rows(void *argument)
{
    struct module_cache *cache = argument;
    pthread_setname_np(pthread_self(), "profd-rows");
    pthread_mutex_lock(&cache->lock);
    while (!cache->closing) {
        struct image *image = cache->first_to_load;
        if (!image) {
            pthread_cond_wait(&cache->wake, &cache->lock);
            continue;
        }
        cache->first_to_load = image->next_to_load;
        if (!cache->first_to_load)
            cache->end_of_queue = &cache->first_to_load;
        pthread_mutex_unlock(&cache->lock);
        module_load_rows(image->module);
        image_release(image);
        pthread_mutex_lock(&cache->lock);
    }
    pthread_mutex_unlock(&cache->lock);
    return NULL;
}

int module_cache_create(struct module_cache **result)
{
    AUTO_FREE struct module_cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return -ENOMEM;
    pthread_mutex_init(&cache->lock, NULL);
    pthread_cond_init(&cache->wake, NULL);
    cache->end_of_queue = &cache->first_to_load;
    int failure = pthread_create(&cache->loader, NULL, load_rows, cache);
    if (!failure)
        *result = TAKE(cache);
    return -failure;
}

static void image_destroy(struct image *image)
{
    module_destroy(image->module);
    jit_destroy(image->jit);
    free(image->path);
    free(image);
}

void module_cache_destroy(struct module_cache *cache)
{
    if (!cache)
        return;
    pthread_mutex_lock(&cache->lock);
    cache->closing = true;
    pthread_cond_signal(&cache->wake);
    pthread_mutex_unlock(&cache->lock);
    pthread_join(cache->loader, NULL);
    ARRAY_EACH (image, &cache->images)
        image_destroy(*image);
    ARRAY_FREE(&cache->images);
    free(cache);
}

static bool is_our_root(const struct stat *status)
{
    struct stat ours;
    return stat("/", &ours) == 0 && is_same_file(&ours, status);
}

/* The process's root directory, or -1 if that is ours. */
static int open_root(int dir, struct image_identity *identity)
{
    struct stat status;
    AUTO_CLOSE int root = openat(dir, "root", O_PATH | O_CLOEXEC);
    if (root < 0 || fstat(root, &status) < 0 || is_our_root(&status))
        return -1;
    identity->root_device = status.st_dev;
    identity->root_inode = status.st_ino;
    return take_fd(&root);
}

static struct image *add_image(struct module_cache *cache, const char *path)
{
    struct image *image = calloc(1, sizeof *image);
    if (image && (!(image->path = strdup(path)) || ARRAY_PUSH(&cache->images, image) < 0))
        image_destroy(TAKE(image));
    return image;
}

extern const char agent_file[], agent_file_end[];

/* Every 64-bit process has the same vDSO, and this one's copy is untouched. */
static void open_vdso(struct image *image)
{
    const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    if (!header ||
        module_open_memory(header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize,
                           image->path, &image->module, NULL) < 0)
        image->module = NULL;
}

struct image *module_cache_get(struct module_cache *cache, int dir, const struct maps_entry *entry)
{
    struct stat status;
    AUTO_CLOSE int located = entry->inode ? mapped_file_locate(dir, entry, NULL, &status) : -1;
    struct image_identity identity = {.device = entry->device, .inode = entry->inode};
    if (located >= 0)
        identity = (struct image_identity){status.st_dev, status.st_ino, status.st_size,
                                           clock_from_timespec(status.st_mtim)};
    AUTO_CLOSE int root = open_root(dir, &identity);
    /* A copy from memory holds whatever its process put there, so it serves no other. */
    bool from_memory = entry->inode && located < 0;
    ARRAY_EACH (known, &cache->images)
        if (!from_memory && !memcmp(&(*known)->identity, &identity, sizeof identity) &&
            !strcmp((*known)->path, entry->path))
            return image_hold(*known);

    struct image *image = add_image(cache, entry->path);
    if (!image)
        return NULL;
    image->identity = identity;
    if (!entry->inode) {
        if (strcmp(entry->path, MODULE_CACHE_AGENT) == 0)
            module_open_memory(agent_file, agent_file_end - agent_file, image->path, &image->module,
                               NULL);
        else
            open_vdso(image);
        return image_hold(image);
    }
    int fd = from_memory ? -1 : safe_reopen(located);
    if (from_memory ? memory_image_open(dir, entry, &image->module) == 0
                    : fd >= 0 && module_open(fd, image->path, &image->module, NULL) == 0)
        module_set_root(image->module, take_fd(&root));
    if (from_memory)
        module_cache_request_rows(cache, image);
    return image_hold(image);
}

struct image *module_cache_add_generated(struct module_cache *cache, int dir, pid_t pid)
{
    struct jit *jit = jit_create(dir, pid);
    struct image *image = jit ? add_image(cache, FRAME_NAMING_GENERATED) : NULL;
    if (image)
        image->jit = jit;
    else
        jit_destroy(jit);
    return image_hold(image);
}

void module_cache_request_rows(struct module_cache *cache, struct image *image)
{
    if (image->requested || !image->module)
        return;
    image->requested = true;
    pthread_mutex_lock(&cache->lock);
    *cache->end_of_queue = image_hold(image);
    cache->end_of_queue = &image->next_to_load;
    pthread_cond_signal(&cache->wake);
    pthread_mutex_unlock(&cache->lock);
}

void module_cache_trim(struct module_cache *cache, size_t keep)
{
    size_t unused = 0, count = 0;
    ARRAY_EACH (image, &cache->images)
        unused += !(*image)->references;
    ARRAY_EACH (image, &cache->images) {
        /* Generated code is one process's, and is never looked up again. */
        if ((unused > keep || (*image)->jit) && !(*image)->references) {
            image_destroy(*image);
            unused -= unused > 0;
        } else {
            cache->images.items[count++] = *image;
        }
    }
    cache->images.count = count;
}
