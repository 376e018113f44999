/* What could make a profile show a leak where there is none. Each step is answered with "done".
 *
 *   saved_free heap|stack|bss BYTES   frees through a pointer that it keeps there
 *   loop_free               frees through one that it has loaded into a register, before its loop
 *   hidden_free ROUNDS      frees through one that no search can recognize
 *   reserve MIB             maps that much, which it never touches; leaks
 *   hold                    allocates at one step, and frees it all at the next
 *   family                  leaks; then forks a child that frees those blocks, and leaks its own
 *   exec PROGRAM...         leaks; then becomes that program
 *   filter                  forbids all but a few system calls, and then leaks
 *   look_up                 asks the loader for malloc and calls it, until the step
 *   scribble                writes over the hooks' shared memory between allocations */
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "workload.h"

enum {
    BLOCKS = 1000,
    MANY_BLOCKS = 400000,
    BLOCK_BYTES = 8192
};

typedef void release_function(void *);

static void *blocks[MANY_BLOCKS];
static release_function *volatile large_table[1 << 20];

static FRAME void take(int count, size_t bytes)
{
    for (int i = 0; i < count; i++)
        CHECK((blocks[i] = malloc(bytes)));
}

static FRAME void take_in_child(void)
{
    take(BLOCKS, BLOCK_BYTES);
    NO_TAIL_CALL();
}

static void give_back(int count, void (*release)(void *))
{
    CHECK(release);
    for (int i = 0; i < count; i++)
        release(blocks[i]);
}

/* In functions of their own, so that no copy is left in a register. */
static FRAME void save_free(release_function *volatile *place)
{
    *place = free;
}

static FRAME uintptr_t hide_free(void)
{
    return ~(uintptr_t)free;
}

/* No function of the C library gets to push the register. */
static FRAME void free_in_loop(void)
{
    release_function *release = free;
    __asm__ volatile("" : "+r"(release));
    for (char step; syscall(SYS_write, 1, "ready\n", 6) && syscall(SYS_read, 0, &step, 1) > 0;) {
        take(BLOCKS, BLOCK_BYTES);
        for (int i = 0; i < BLOCKS; i++)
            release(blocks[i]);
    }
    _exit(0);
}

static void have_child(void)
{
    pid_t child = fork();
    if (child == 0) {
        give_back(BLOCKS, free);
        report("child", getpid());
        say("done");
        spin_while_undisturbed();
        await_step();
        take_in_child();
        _exit(0);
    }
    expect_success(child);
}

static void forbid_system_calls(void)
{
    static const int allowed[] = {SYS_read,         SYS_write,     SYS_brk,   SYS_mmap,
                                  SYS_munmap,       SYS_lseek,     SYS_fstat, SYS_newfstatat,
                                  SYS_rt_sigreturn, SYS_exit_group};
    enum {
        COUNT = sizeof allowed / sizeof *allowed
    };
    struct sock_filter code[COUNT + 3] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)};
    for (int i = 0; i < COUNT; i++)
        code[i + 1] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, allowed[i], COUNT - i, 0);
    code[COUNT + 1] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS);
    code[COUNT + 2] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT + 3, code}) == 0);
}

static void scribble(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[512];
    for (unsigned char *start, *end; fgets(line, sizeof line, maps);)
        if (strstr(line, "rw-s") && strstr(line, "memfd:profd") &&
            sscanf(line, "%p-%p", (void **)&start, (void **)&end) == 2 && end - start > 8 << 20)
            for (unsigned char *byte = start; byte < start + (4 << 20); byte++)
                *byte = random();
    fclose(maps);
}

int main(int argc, char **argv)
{
    release_function *volatile on_stack = NULL, *volatile *saved = &on_stack;
    volatile uintptr_t hidden = hide_free();
    if (in_mode(argv, "saved_free")) {
        if (in_mode(argv + 1, "heap"))
            saved = malloc(sizeof *saved);
        else if (in_mode(argv + 1, "bss"))
            saved = &large_table[(1 << 20) - 1];
        save_free(saved);
    } else if (in_mode(argv, "reserve")) {
        CHECK(mmap(NULL, number_argument(argc, argv, 2, 0) << 20, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED);
    }
    if (in_mode(argv, "loop_free"))
        free_in_loop();
    say("ready");
    while (in_mode(argv, "look_up") && undisturbed())
        free(((void *(*)(size_t))dlsym(RTLD_DEFAULT, "malloc"))(BLOCK_BYTES));
    for (int step = 0; await_step(); step++) {
        if (in_mode(argv, "saved_free")) {
            take(BLOCKS, number_argument(argc, argv, 3, 0) ?: BLOCK_BYTES);
            give_back(BLOCKS, *saved);
        } else if (in_mode(argv, "hidden_free")) {
            for (long round = number_argument(argc, argv, 2, 1); round > 0; round--) {
                take(BLOCKS, BLOCK_BYTES);
                give_back(BLOCKS, (release_function *)~hidden);
            }
        } else if (in_mode(argv, "hold")) {
            step % 2 ? give_back(MANY_BLOCKS, free) : take(MANY_BLOCKS, 64);
        } else if (in_mode(argv, "family") && step) {
            have_child();
        } else if (in_mode(argv, "exec") && step) {
            execv(argv[2], argv + 2);
        } else {
            if (in_mode(argv, "filter"))
                forbid_system_calls();
            if (in_mode(argv, "scribble") && step)
                scribble();
            take(BLOCKS, BLOCK_BYTES);
        }
        say("done");
    }
    return succeed();
}
