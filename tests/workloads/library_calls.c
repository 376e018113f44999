/* Usage: library_calls [once|thread]
 * Spends its time inside the C library, and in calls back from it, under frames of awkward shapes.
 * With `once` it does one round and exits without a word. */
#include <regex.h>

#include "tests/workloads/workload.h"

enum {
    COUNT = 4
};

FRAME static int compare(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

FRAME static void sort_numbers(int seed)
{
    char *texts[COUNT];
    for (int i = 0; i < COUNT; i++)
        CHECK(asprintf(&texts[i], "%05d %.2f %s", (seed + i * 7919) % 10007, i / 3.0, "x") > 0);
    qsort(texts, COUNT, sizeof *texts, compare);
    for (int i = 1; i < COUNT; i++)
        CHECK(strtod(texts[i - 1], NULL) <= strtod(texts[i], NULL));
    for (int i = 0; i < COUNT; i++)
        free(texts[i]);
}

FRAME static void match(const char *text)
{
    regex_t pattern;
    CHECK(regcomp(&pattern, "a+c", REG_EXTENDED) == 0);
    CHECK(regexec(&pattern, text, 0, NULL, 0) == 0);
    regfree(&pattern);
}

/* Realigned, and of a size that only the run decides. Its prologue needs libunwind, and so a
 * copy of the stack, which cannot hold the huge frame; with many rounds no sample lands there. */
FRAME static void in_odd_frame(size_t bytes, int seed, int rounds)
{
    _Alignas(256) char aligned[8];
    char *text = __builtin_alloca(bytes + 2);
    memset(text, 'a', bytes);
    memcpy(text + bytes, "c", 2);
    __asm__ volatile("" : : "r"(aligned) : "memory");
    for (int i = 0; i < rounds; i++) {
        match(text);
        sort_numbers(seed + i);
    }
    NO_TAIL_CALL();
}

FRAME static void in_huge_frame(int seed)
{
    char megabyte[1 << 20];
    __asm__ volatile("" : : "r"(megabyte) : "memory");
    in_odd_frame(3 + seed % 5, seed, 1000);
    NO_TAIL_CALL();
}

static void *repeat(void *unused)
{
    say("ready");
    for (int round = 0; undisturbed(); round = (round + 1) % 10000)
        in_huge_frame(round);
    return unused;
}

int main(int argc, char **argv)
{
    if (in_mode(argv, "once")) {
        in_odd_frame(argc, 1, 1);
        return now_ns(CLOCK_REALTIME) == 0;
    }
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstacksize(&attributes, 4 << 20) == 0);
    if (in_mode(argv, "thread")) {
        CHECK(pthread_create(&thread, &attributes, repeat, NULL) == 0);
        join_thread(thread);
    } else {
        repeat(NULL);
    }
    return succeed();
}
