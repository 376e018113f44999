/* Spends equal time in assembly functions that cannot be unwound, each for another reason. */
#include "tests/workloads/stacks.h"
#include ARCH_HEADER(tests/workloads/bad_frames)

#define ROUNDS 1000000

/* Each runs `rounds` of a loop, with `value` in the register that its name speaks of. */
void no_unwind_data(long rounds, uintptr_t value);
void false_frame_pointer(long rounds, uintptr_t value);
void false_frame_size(long rounds, uintptr_t value);
void frame_of_no_size(long rounds, uintptr_t value);
void stack_ends_at_guard(long rounds, uintptr_t value);

int main(void)
{
    size_t bytes = 16 * PAGE_BYTES;
    uintptr_t guard = (uintptr_t)map_guarded(bytes) + bytes;
    const uintptr_t junk[] = {1, guard, guard - 8, 0xdeadbeefdeadbeef, UINTPTR_MAX - 7, 1ULL << 46};

    say("ready");
    for (size_t i = 0; undisturbed(); i++) {
        uintptr_t value = junk[i % (sizeof junk / sizeof junk[0])];
        no_unwind_data(ROUNDS, value);
        false_frame_pointer(ROUNDS, value);
        false_frame_size(ROUNDS, value);
        frame_of_no_size(ROUNDS, value);
        stack_ends_at_guard(ROUNDS, guard - 16);
    }
    return succeed();
}
