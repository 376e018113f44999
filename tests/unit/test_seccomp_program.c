/* Seeded property: what is said of a random filter holds for the kernel's run of it. */
#include "tests/unit/unit.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/array.h"
#include "daemon/target/seccomp_program.h"

#define ROUNDS 150
#define LENGTH_STEPS 16
#define VALUES 4

/* Only getppid, which ignores its arguments, reaches the random part. */
static void generate(struct sock_filter *code, uint64_t *seed)
{
    static const uint16_t tests[] = {BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET};
    code[0] =
        (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
    code[1] =
        (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, LENGTH_STEPS - 3);
    for (size_t at = 2; at < LENGTH_STEPS - 2; at++) {
        uint32_t value = random_below(seed, VALUES), room = LENGTH_STEPS - 1 - at;
        uint64_t kind = random_below(seed, 5);
        code[at] =
            kind < 2    ? (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                                                       offsetof(struct seccomp_data, args) + 8 * kind)
            : kind == 2 ? (struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, value)
                        : (struct sock_filter)BPF_JUMP(
                              BPF_JMP | tests[random_below(seed, LENGTH(tests))] | BPF_K, value,
                              room - 1, random_below(seed, room));
    }
    code[LENGTH_STEPS - 2] =
        (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM);
    code[LENGTH_STEPS - 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
}

/* A bit for each value of the second argument that passes. */
static int kernel_allows(struct sock_filter *code, long first)
{
    pid_t child = fork();
    if (child == 0) {
        int passed = 0;
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH_STEPS, code}) <
            0)
            _exit(1 << VALUES);
        for (long second = 0; second < VALUES; second++)
            passed |= (syscall(SYS_getppid, first, second) >= 0) << second;
        _exit(passed);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) < 1 << VALUES);
    return WEXITSTATUS(status);
}

static void verdicts_hold_in_the_kernel(void **state)
{
    (void)state;
    int allowed_count = 0;
    for (uint64_t round = 0, seed = 1; round < ROUNDS; round++) {
        struct sock_filter code[LENGTH_STEPS];
        generate(code, &seed);
        struct seccomp_call call = {"", SYS_getppid, 1, {(long)random_below(&seed, VALUES)}};
        int passed = kernel_allows(code, call.arguments[0]);
        if (seccomp_program_allows(code, LENGTH_STEPS, 0, &call)) {
            assert_int_equal(passed, (1 << VALUES) - 1);
            allowed_count++;
        }
        call.fixed = 3;
        for (call.arguments[1] = 0; call.arguments[1] < VALUES; call.arguments[1]++)
            assert_int_equal(seccomp_program_allows(code, LENGTH_STEPS, 0, &call),
                             passed >> call.arguments[1] & 1);
    }
    assert_in_range(allowed_count, 1, ROUNDS - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(verdicts_hold_in_the_kernel)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
