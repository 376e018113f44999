/* Allocates in every way that there is. At each step, each `by_` function takes 2 * COUNT blocks of
 * BYTES, and half of those are given back. It then answers "done".
 *
 *   allocators COUNT EARLY_PLUGIN LATE_PLUGIN    two copies of libhoard.so */
#include <dlfcn.h>
#include <malloc.h>

#include <new>
#include <vector>

#include "workload.h"

constexpr size_t BYTES = 4096, IMPOSSIBLE_BYTES = size_t{1} << 60;
constexpr std::align_val_t ALIGNMENT{256};

struct Plugin {
    void *(*take)(size_t);
    void (*give_back)(void *);
};

static Plugin early, late;
static void *(*volatile initialized_malloc)(size_t) = malloc;
static void (*volatile initialized_free)(void *) = free;
static void *(*volatile assigned_malloc)(size_t);
static void (*volatile assigned_free)(void *);
static void *(*found_malloc)(size_t);
static void (*found_free)(void *);
static char text[BYTES];
static void *volatile nothing;
static volatile size_t impossible_bytes = IMPOSSIBLE_BYTES;
static int handler_calls;

static Plugin load(const char *path)
{
    void *handle = dlopen(path, RTLD_LAZY);
    CHECK(handle);
    return {(void *(*)(size_t))dlsym(handle, "hoard_take"),
            (void (*)(void *))dlsym(handle, "hoard_give_back")};
}

static inline __attribute__((always_inline)) void *aligned_by_posix()
{
    void *block = nullptr;
    CHECK(posix_memalign(&block, 64, BYTES) == 0);
    CHECK(posix_memalign(&block, 3, BYTES) == EINVAL);
    return block;
}

/* A block that could not be resized is still there. */
static inline __attribute__((always_inline)) void *not_resized()
{
    void *volatile block = malloc(BYTES);
    CHECK(!realloc(block, impossible_bytes));
    return block;
}

static void free_on_a_thread(void *block)
{
    static std::vector<void *> batch;
    if (block) {
        batch.push_back(block);
        return;
    }
    auto run = [](void *) -> void * {
        for (void *each : batch)
            free(each);
        return nullptr;
    };
    join_thread(start_thread(run, nullptr));
    batch.clear();
}

static FRAME void *make_small()
{
    void *block = malloc(BYTES / 4);
    NO_TAIL_CALL();
    return block;
}

#define WAYS(X)                                                                                    \
    X(malloc, malloc(BYTES), free(block))                                                          \
    X(calloc, calloc(BYTES / 8, 8), free(block))                                                   \
    X(realloc, realloc(nothing, BYTES), nothing = realloc(block, 0))                               \
    X(growth, realloc(make_small(), BYTES), free(block))                                           \
    X(failed_realloc, not_resized(), free(block))                                                  \
    X(reallocarray, reallocarray(make_small(), BYTES / 8, 8), free(block))                         \
    X(memalign, memalign(64, BYTES), free(block))                                                  \
    X(aligned_alloc, aligned_alloc(64, BYTES), free(block))                                        \
    X(posix_memalign, aligned_by_posix(), free(block))                                             \
    X(valloc, valloc(BYTES), free(block))                                                          \
    X(strdup, strdup(text), free(block))                                                           \
    X(new, operator new(BYTES), operator delete(block))                                            \
    X(sized_delete, operator new(BYTES), operator delete(block, BYTES))                            \
    X(new_array, operator new[](BYTES), operator delete[](block))                                  \
    X(new_nothrow, operator new(BYTES, std::nothrow), operator delete(block, std::nothrow))        \
    X(new_aligned, operator new(BYTES, ALIGNMENT), operator delete(block, BYTES, ALIGNMENT))       \
    X(new_aligned_array, operator new[](BYTES, ALIGNMENT, std::nothrow),                           \
                         operator delete[](block, ALIGNMENT))                                      \
    X(initialized_pointer, initialized_malloc(BYTES), initialized_free(block))                     \
    X(assigned_pointer, assigned_malloc(BYTES), assigned_free(block))                              \
    X(dlsym, found_malloc(BYTES), found_free(block))                                               \
    X(early_plugin, early.take(BYTES), early.give_back(block))                                     \
    X(late_plugin, late.take(BYTES), late.give_back(block))                                        \
    X(late_plugin_frees, malloc(BYTES), late.give_back(block))                                     \
    X(other_thread, malloc(BYTES), free_on_a_thread(block))

#define DEFINE_WAY(name, take, give_back)                                                          \
    extern "C" FRAME void by_##name(long count)                                                    \
    {                                                                                              \
        for (long i = 0; i < 2 * count; i++) {                                                     \
            void *volatile block = take;                                                           \
            CHECK(block);                                                                          \
            if (i % 2)                                                                             \
                (give_back);                                                                       \
        }                                                                                          \
    }
/* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): realloc to 0 bytes is one of them */
WAYS(DEFINE_WAY)

template <typename Allocate> static void expect_bad_alloc(Allocate allocate)
{
    handler_calls = 0;
    try {
        nothing = allocate();
        CHECK(!"it throws");
    } catch (const std::bad_alloc &) {
        CHECK(handler_calls == 1);
    }
}

static FRAME void fail_as_usual()
{
    std::set_new_handler([] {
        handler_calls++;
        throw std::bad_alloc();
    });
    expect_bad_alloc([] { return operator new(impossible_bytes); });
    expect_bad_alloc([] { return operator new[](impossible_bytes, ALIGNMENT); });
    CHECK(!operator new(impossible_bytes, std::nothrow));
    errno = 0;
    CHECK(!initialized_malloc(impossible_bytes) && errno == ENOMEM);
    CHECK(!(nothing = calloc(impossible_bytes, impossible_bytes)));
    initialized_free(initialized_malloc(BYTES));
    *(volatile int *)&errno = EDOM;
    initialized_free(initialized_malloc(BYTES));
    CHECK(*(volatile int *)&errno == EDOM);
    CHECK(assigned_free == free && initialized_malloc == malloc);
}

int main(int argc, char **argv)
{
    CHECK(argc == 4);
    long count = number_argument(argc, argv, 1, 0);
    memset(text, 'x', BYTES - 1);
    assigned_malloc = malloc;
    assigned_free = free;
    early = load(argv[2]);
    early.give_back(early.take(1));
    say("ready");
    while (await_step()) {
        late = load(argv[3]);
        found_malloc = (decltype(found_malloc))dlsym(RTLD_DEFAULT, "malloc");
        found_free = (decltype(found_free))dlsym(RTLD_DEFAULT, "free");
#define RUN_WAY(name, take, give_back) by_##name(count);
        WAYS(RUN_WAY)
        free_on_a_thread(nullptr);
        fail_as_usual();
        say("done");
    }
    return succeed();
}
