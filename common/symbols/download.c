#include "common/symbols/download.h"

#include <elfutils/debuginfod.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/library.h"

#define LIBRARY "libdebuginfod.so.1"
#define STALL_NS (3 * NS_PER_S)

struct download {
    atomic_int references; /* the caller's and the thread's */
    uint64_t start_ns;
    pthread_mutex_t lock;
    pthread_cond_t done;
    int result;
    long received_bytes;
    _Atomic uint64_t received_ns;
    char build_id[];
};

static _Thread_local struct download *this_download;

bool download_is_configured(void)
{
    const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
    return urls && urls[strspn(urls, " ")];
}

/* Returns whether to give up. `total` is 0 while the library is busy with other things. */
static int on_progress(debuginfod_client *client, long done, long total)
{
    (void)client;
    if (total > 0 && done != this_download->received_bytes) {
        this_download->received_bytes = done;
        this_download->received_ns = clock_now_ns();
    }
    return this_download->references == 1;
}

static int fetch(const char *build_id)
{
    void *library = dlopen(LIBRARY, RTLD_NOW); /* for good: libcurl cannot be unloaded safely */
    if (!library)
        return -ELIBACC;
    debuginfod_client *client = LOOK_UP(library, debuginfod_begin)();
    if (!client)
        return -ENOMEM;
    LOOK_UP(library, debuginfod_set_progressfn)(client, on_progress);
    int fd = LOOK_UP(library, debuginfod_find_debuginfo)(client, (const unsigned char *)build_id, 0,
                                                         NULL);
    LOOK_UP(library, debuginfod_end)(client);
    return fd == -EINPROGRESS ? -EIO : fd;
}

static void *run(void *argument)
{
    struct download *download = argument;
    this_download = download;
    pthread_setname_np(pthread_self(), "profd-download");
    int result = fetch(download->build_id);
    pthread_mutex_lock(&download->lock);
    download->result = result;
    pthread_cond_broadcast(&download->done);
    pthread_mutex_unlock(&download->lock);
    download_release(download);
    return NULL;
}

struct download *download_start(const char *build_id)
{
    size_t bytes = strlen(build_id) + 1;
    AUTO_FREE struct download *download = malloc(sizeof *download + bytes);
    pthread_attr_t attributes;
    if (!download || pthread_attr_init(&attributes) != 0)
        return NULL;
    *download = (struct download){2, clock_now_ns(), PTHREAD_MUTEX_INITIALIZER,
                                  PTHREAD_COND_INITIALIZER, -EINPROGRESS};
    memcpy(download->build_id, build_id, bytes);
    sigset_t all;
    sigfillset(&all);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    int failure = pthread_create(&thread, &attributes, run, download);
    pthread_attr_destroy(&attributes);
    return failure ? NULL : TAKE(download);
}

void download_release(struct download *download)
{
    if (!download || --download->references)
        return;
    cleanup_close(&download->result);
    free(download);
}

bool download_is_flowing(const struct download *download)
{
    return download->received_ns && download->received_ns + STALL_NS > clock_now_ns();
}

int download_wait(struct download *download, uint64_t patience_ns)
{
    struct timespec deadline = clock_timespec(download->start_ns + patience_ns);
    pthread_mutex_lock(&download->lock);
    while (download->result == -EINPROGRESS &&
           pthread_cond_clockwait(&download->done, &download->lock, CLOCK_MONOTONIC, &deadline) ==
               0)
        continue;
    int result = download->result;
    pthread_mutex_unlock(&download->lock);
    return result;
}
