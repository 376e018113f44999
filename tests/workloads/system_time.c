/* Spends most of its time in the kernel, under `in_kernel`, and the rest in `in_user`. It reports
 * both, as `kernel_ns` and `user_ns`. */
#include <fcntl.h>

#include "tests/workloads/workload.h"

FRAME static void in_kernel(int fd, int reads)
{
    static char data[256 << 10];
    for (int i = 0; i < reads; i++)
        CHECK(read(fd, data, sizeof data) > 0);
}

FRAME static void in_user(int64_t cpu_ns)
{
    burn(cpu_ns);
}

int main(void)
{
    int fd = open("/dev/urandom", O_RDONLY);
    CHECK(fd >= 0);
    unsigned seed = 1;
    int64_t kernel_ns = 0, user_ns = 0;
    say("ready");
    while (undisturbed()) {
        int64_t start_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);
        in_kernel(fd, 20 + rand_r(&seed) % 40);
        int64_t middle_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);
        in_user((middle_ns - start_ns) / 4);
        kernel_ns += middle_ns - start_ns;
        user_ns += now_ns(CLOCK_THREAD_CPUTIME_ID) - middle_ns;
    }
    report("kernel_ns", kernel_ns);
    report("user_ns", user_ns);
    return succeed();
}
