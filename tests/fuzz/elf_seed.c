/* Built in several ways, to give fuzz_elf a start. It is never run. */
#include <signal.h>
#include <stddef.h>

int main(int argc, char **argv)
{
    volatile char *frame = __builtin_alloca(argc);
    *frame = **argv;
    return sigaction(argc, NULL, NULL) + *frame;
}
