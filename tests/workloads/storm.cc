/* Usage: storm LIBSQUARES
 * Threads that are nearly always inside the allocator, the loader, the C++ unwinder or thread
 * creation, holding their locks. */
#include <dlfcn.h>
#include <memory>
#include <stdexcept>

#include "tests/workloads/crew.h"

static const char *library_path;

FRAME static void allocate()
{
    constexpr int count = 64;
    static unsigned seed;
    unsigned char *blocks[count];
    size_t sizes[count];
    for (int i = 0; i < count; i++) {
        /* The first is large enough for a mapping of its own. */
        sizes[i] = i == 0 ? 40 << 20 : 1 + rand_r(&seed) % 8000;
        blocks[i] = static_cast<unsigned char *>(malloc(sizes[i]));
        CHECK(blocks[i]);
        blocks[i][0] = blocks[i][sizes[i] - 1] = i;
    }
    __asm__ volatile("" : : "r"(blocks) : "memory");
    for (int i = 0; i < count; i++) {
        CHECK(blocks[i][0] == i && blocks[i][sizes[i] - 1] == i);
        free(blocks[i]);
    }
}

FRAME static void load()
{
    void *library = dlopen(library_path, RTLD_NOW);
    CHECK(library);
    auto sum_of_squares = reinterpret_cast<long (*)(long)>(dlsym(library, "sum_of_squares"));
    CHECK(sum_of_squares && sum_of_squares(1000) == 333833500);
    CHECK(dlclose(library) == 0);
}

// NOLINTNEXTLINE(misc-no-recursion)
FRAME static void throw_from(int depth, int &unwound)
{
    std::unique_ptr<int, void (*)(int *)> counter(&unwound, [](int *count) { ++*count; });
    if (depth == 1)
        throw std::runtime_error("thrown");
    if (depth > 1)
        throw_from(depth - 1, unwound);
}

FRAME static void throw_and_catch()
{
    int unwound = 0;
    bool caught = false;
    try {
        throw_from(10, unwound);
    } catch (const std::runtime_error &error) {
        caught = strcmp(error.what(), "thrown") == 0;
    }
    CHECK(caught && unwound == 10);
}

static void *store_spin(void *result)
{
    *static_cast<uint64_t *>(result) = spin(20000);
    return nullptr;
}

FRAME static void create_thread()
{
    static const uint64_t expected = spin(20000);
    uint64_t result = 0;
    join_thread(start_thread(store_spin, &result));
    CHECK(result == expected);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    library_path = argv[1];
    job jobs[] = {JOB(allocate), JOB(load), JOB(throw_and_catch), JOB(create_thread)};
    RUN_CREW(jobs);
    return succeed();
}
