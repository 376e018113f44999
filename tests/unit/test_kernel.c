/* What is concluded from the names of distributions' kernels. */
#include "common/base/array.h"
#include "daemon/target/kernel.h"
#include "tests/unit/unit.h"

static void bpf_is_ruled_out_only_where_it_can_hang_the_machine(void **state)
{
    (void)state;
    static const struct {
        struct utsname system;
        bool hangs;
    } kernels[] = {
        {{.release = "5.15.0-119-generic", .version = "#129-Ubuntu SMP"}, false},
        {{.release = "5.18.19"}, false},
        {{.release = "5.19.0-50-generic", .version = "#50-Ubuntu SMP"}, true},
        {{.release = "6.1.25-37.47.amzn2023.x86_64"}, true},
        {{.release = "6.1.36"}, false},
        {{.release = "6.1.300+"}, false},
        {{.release = "6.1.0-9-arm64", .version = "#1 SMP Debian 6.1.27-1 (2023-05-08)"}, true},
        {{.release = "6.1.0-10-arm64", .version = "#1 SMP Debian 6.1.38-1 (2023-07-14)"}, false},
        {{.release = "6.1.0-rpi1-rpi-v8", .version = "#1 SMP Debian 1:6.1.21-1+rpt1"}, true},
        {{.release = "6.2.16"}, true},
        {{.release = "6.3.9"}, true},
        {{.release = "6.3.10"}, false},
        {{.release = "6.12-arm64"}, false},
        {{.release = "7.0.0"}, false},
    };
    for (size_t i = 0; i < LENGTH(kernels); i++)
        if (kernel_hangs_in_bpf(kernel_release_of(&kernels[i].system)) != kernels[i].hangs)
            fail_msg("%s is misjudged", kernels[i].system.release);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bpf_is_ruled_out_only_where_it_can_hang_the_machine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
