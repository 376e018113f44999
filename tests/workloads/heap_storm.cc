/* Keeps the allocator, the loader and the unwinder busy, and checks every block. Threads hand
 * blocks to each other, fail to allocate, load and unload a plugin that allocates, fork, and
 * allocate on a tiny stack. It answers each step with "alive", after every part has gone on.
 *
 *   heap_storm PLUGIN    libhoard.so */
#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <atomic>
#include <new>

#include "workload.h"

constexpr int SLOTS = 256;
constexpr size_t TINY_STACK_BYTES = 2048;

static const char *plugin_path;
static std::atomic<size_t *> slots[SLOTS];
static std::atomic<bool> finishing;
static volatile size_t impossible_bytes = size_t{1} << 60;
static void *volatile sink;
static ucontext_t outer, tiny;

static size_t *mark(void *block, size_t words)
{
    auto *marked = static_cast<size_t *>(block);
    CHECK(marked);
    marked[0] = marked[words - 1] = words;
    return marked;
}

static size_t *check(size_t *block)
{
    CHECK(!block || block[block[0] - 1] == block[0]);
    return block;
}

static void exchange_blocks()
{
    static thread_local unsigned seed = gettid();
    for (int i = 0; i < 200; i++) {
        size_t words = size_t{2} << rand_r(&seed) % 14;
        size_t *old = check(slots[rand_r(&seed) % SLOTS].exchange(mark(malloc(8 * words), words)));
        if (old && i % 4 == 0) {
            size_t had = old[0];
            old = static_cast<size_t *>(realloc(old, 8 * (had + words)));
            CHECK(old && check(old)[0] == had);
        }
        free(old);
    }
}

static void fail_to_allocate()
{
    try {
        sink = operator new(impossible_bytes);
        CHECK(!"it throws");
    } catch (const std::bad_alloc &) {
        operator delete(sink = operator new(1 << 16));
    }
}

static void use_plugin()
{
    static int round;
    void *handle = dlopen(plugin_path, round++ % 2 ? RTLD_LAZY : RTLD_NOW);
    CHECK(handle);
    auto take = (void *(*)(size_t))dlsym(handle, "hoard_take");
    auto give_back = (void (*)(void *))dlsym(handle, "hoard_give_back");
    give_back(check(mark(take(1 << 16), 1 << 13)));
    /* Sometimes for long enough to be on profd's list, and to be gone when that is applied. */
    usleep(round % 8 * 100);
    CHECK(dlclose(handle) == 0);
    /* Whatever takes its place must stay as it is. */
    constexpr size_t bytes = 5 * 4096;
    void *pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    usleep(100);
    for (auto *word = static_cast<volatile long *>(pages); word < (long *)pages + bytes / 8; word++)
        CHECK((*word)++ == 0);
    CHECK(munmap(pages, bytes) == 0);
}

static void fork_and_allocate()
{
    pid_t child = fork();
    if (child == 0) {
        exchange_blocks();
        _exit(0);
    }
    expect_success(child);
    usleep(2000);
}

static void allocate_on_a_tiny_stack()
{
    static char *stack;
    size_t page_bytes = getpagesize();
    if (!stack) {
        stack =
            (char *)mmap(nullptr, 2 * page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(mprotect(stack + page_bytes, page_bytes, PROT_READ | PROT_WRITE) == 0);
    }
    CHECK(getcontext(&tiny) == 0);
    tiny.uc_stack = {stack + page_bytes, 0, TINY_STACK_BYTES};
    tiny.uc_link = &outer;
    void (*run)() = [] {
        for (int i = 0; i < 1000; i++)
            free(check(mark(malloc(1000), 125)));
    };
    makecontext(&tiny, run, 0);
    CHECK(swapcontext(&outer, &tiny) == 0);
}

struct Part {
    void (*run)();
    std::atomic<long> rounds;
    pthread_t thread;
};

static Part parts[] = {{exchange_blocks, {}, {}},   {exchange_blocks, {}, {}},
                       {fail_to_allocate, {}, {}},  {use_plugin, {}, {}},
                       {fork_and_allocate, {}, {}}, {allocate_on_a_tiny_stack, {}, {}}};

static void *repeat(void *argument)
{
    auto *part = static_cast<Part *>(argument);
    /* Binding a call, and a thread's first allocation, take more stack than the tiny one has. */
    free(check(mark(malloc(1000), 125)));
    while (!finishing) {
        part->run();
        if (part->rounds++ % 4 == 0)
            usleep(50);
    }
    return nullptr;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    plugin_path = argv[1];
    for (Part &part : parts)
        part.thread = start_thread(repeat, &part);
    say("ready");
    while (await_step()) {
        for (Part &part : parts)
            for (long seen = part.rounds; part.rounds == seen;)
                usleep(100);
        say("alive");
    }
    finishing = true;
    for (Part &part : parts)
        join_thread(part.thread);
    return succeed();
}
