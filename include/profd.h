/* profd.h: markers, labels and heartbeats for the profd profiler. C99 or C++11; no library to link.
 *
 *   profd_mark(name)              an instant
 *   profd_mark_with_stack(name)   the same, with the backtrace of this call
 *   profd_begin(name)             an interval of this thread; intervals nest
 *   profd_end()
 *   profd_label_push(key, value)  stamps this thread's samples; labels nest, and the inner one of
 *   profd_label_pop()             two with the same key wins
 *   profd_heartbeat()             this thread's event loop begins a turn
 *   profd_idle()                  it is about to wait for work, or has ended
 *   profd_name_thread(name)
 *   profd_name_process(name)
 *   profd_attached()              whether it is worth building a name
 *
 *   profd::Interval scope(name);  profd::Label scope(key, value);
 *
 * Nothing is recorded until profd attaches. Text is copied by the call, and NULL counts as "". The
 * calls may be made from any thread and from signal handlers, never block, and keep errno. They do
 * nothing with PROFD_DISABLE defined, or anywhere but on Linux for x86-64 and aarch64.
 *
 * All that is named profd_abi_* is private. */
#ifndef PROFD_H
#define PROFD_H

#if !defined(PROFD_DISABLE) && defined(__linux__) && defined(__GNUC__) && defined(__LP64__) &&     \
    (defined(__x86_64__) || defined(__aarch64__))

#ifndef PROFD_ABI_LAYOUT_ONLY
#pragma GCC system_header /* it is not to answer for the warnings that a program turns on */
#endif

#include <semaphore.h>
#include <stdint.h>

/* ---- What a program and profd share. Any change to it needs a new version. ----
 *
 * A process has one profd_abi_process, whichever libraries come and go. Its address is kept in the
 * spare word that ends the auxiliary vector, where every module, and profd, can find it. To attach,
 * profd writes an offer there and opens the gate. The next call then maps a *seat*: a memfd for
 * this process alone, with a ring of events for each thread, that profd can read after a crash. */
#define PROFD_ABI_VERSION 1
#define PROFD_ABI_TAG 0x9fd /* in the low bits of the spare word */
#define PROFD_ABI_TAG_MASK 0xfff
/* An offer from birth: "FILTERS:PID_NAMESPACE,PATH,LINK". */
#define PROFD_ABI_VARIABLE "PROFD_MARKERS_1"
#define PROFD_ABI_MEMFD "profd-markers"

#define PROFD_ABI_PAGE_BYTES 65536UL /* a multiple of every page size */
#define PROFD_ABI_SEATS 1024
#define PROFD_ABI_THREADS 4096
#define PROFD_ABI_CHUNK_THREADS 32
#define PROFD_ABI_RING_BYTES (1UL << 22)
#define PROFD_ABI_RING_STRIDE (PROFD_ABI_RING_BYTES + PROFD_ABI_PAGE_BYTES)
#define PROFD_ABI_SEAT_BYTES (PROFD_ABI_PAGE_BYTES + PROFD_ABI_THREADS * PROFD_ABI_RING_STRIDE)
#define PROFD_ABI_TEXT_BYTES 248 /* of a name, or of a label's key, a NUL and its value */
#define PROFD_ABI_KEY_BYTES 63
#define PROFD_ABI_LABELS 8
#define PROFD_ABI_DEPTH 64
#define PROFD_ABI_STACK_BYTES (1UL << 20)
#define PROFD_ABI_STALL_NS 10000000UL
#define PROFD_ABI_LEASE_NS 10000000000UL

#define PROFD_ABI_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define PROFD_ABI_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define PROFD_ABI_PADDED(bytes) (((bytes) + 7UL) & ~7UL)

enum profd_abi_kind {
    PROFD_ABI_THREAD,      /* a thread takes the ring; value: its id; data: `beats` so far */
    PROFD_ABI_THREAD_NAME, /* data: text, as below unless said otherwise */
    PROFD_ABI_PROCESS_NAME,
    PROFD_ABI_MARK,
    PROFD_ABI_STACK,       /* a profd_abi_frame follows the text, then `value` bytes of stack */
    PROFD_ABI_BEGIN,       /* value: how many intervals are around it */
    PROFD_ABI_END,         /* the same */
    PROFD_ABI_OPEN,        /* an interval that need not nest, or an instant; value: a key */
    PROFD_ABI_CLOSE,       /* value: that key */
    PROFD_ABI_LABEL,       /* value: how many labels are around it */
    PROFD_ABI_UNLABEL,     /* value: how many labels are left */
    PROFD_ABI_LABELS_LOST, /* they are unknown until the next LABELS_ANEW */
    PROFD_ABI_LABELS_ANEW, /* value: the depth of the first LABEL that follows */
    PROFD_ABI_STALL        /* value: bits of `loop`; data: when it began */
};

/* Its data follows, padded to 8 bytes. Times are CLOCK_MONOTONIC. */
struct profd_abi_event {
    uint64_t time_ns;
    uint16_t kind, length;
    uint32_t value;
};

struct profd_abi_frame {
    uint64_t pc, sp, fp, capped;
};

enum profd_abi_trouble {
    PROFD_ABI_FULL,
    PROFD_ABI_CUT,
    PROFD_ABI_STRAY_END,
    PROFD_ABI_STRAY_POP,
    PROFD_ABI_DEEP_LABEL,
    PROFD_ABI_NESTED, /* made by a signal handler in the middle of another call */
    PROFD_ABI_NO_RING,
    PROFD_ABI_TROUBLES
};

enum profd_abi_loop {
    PROFD_ABI_BUSY = 1,
    PROFD_ABI_TELLS_IDLE = 2
};

/* Positions only grow. An event never wraps: the thread starts a new lap instead, also whenever the
 * ring is empty, so that a ring which is read in time stays within its first page. */
struct profd_abi_ring {
    uint64_t head, lap_end; /* the second: where the previous lap's events end */
    uint64_t tid, beats, turn_ns, loop;
    uint64_t troubles[PROFD_ABI_TROUBLES], unused[3];
    uint64_t tail, unused_too[7]; /* profd's */
    char data[PROFD_ABI_RING_BYTES];
};

/* The first page of a seat. The rings follow. */
struct profd_abi_seat {
    uint64_t lease_ns;  /* profd renews it; once it has passed, the process shuts its gate */
    uint64_t joined_ns; /* written last */
    uint64_t process;   /* the address of its profd_abi_process */
    uint32_t ring_count, taken;
    int32_t inner_pid, unused;
    char name[16];
    uint64_t troubles[PROFD_ABI_TROUBLES]; /* of threads without a ring */
    char maps[60000]; /* as in procfs, for a process that may be gone before profd can look */
};

/* The memfd that an offer names. It lists the seats that profd holds ready, and is mapped only
 * while one is taken: a mapping can be grown over all of its file, whatever rights its process
 * gives up. */
struct profd_abi_lobby {
    uint32_t arrivals, seat_count;
    int32_t pids[PROFD_ABI_SEATS]; /* 0 where a seat is vacant */
    char paths[PROFD_ABI_SEATS][48];
};

struct profd_abi_text {
    uint64_t length;
    char bytes[PROFD_ABI_TEXT_BYTES];
};

/* Private memory from here on. profd reads it for what was set before it came. */
struct profd_abi_thread {
    sem_t vacant;
    int32_t tid; /* it may date from before a fork */
    uint32_t index, session, loop;
    uint32_t generation;                               /* in which its ring was mapped */
    uint32_t interval_depth, label_depth, label_count; /* the innermost so many are kept */
    volatile uint8_t in_call;
    uint8_t labels_lost;
    uint32_t untold; /* changes of labels that went to no ring; a program may leave it 0 */
    uint64_t begun;  /* a bit for each open interval, innermost lowest: profd was told of it */
    uint64_t self, stack_low; /* the first: its pthread_t */
    struct profd_abi_ring *ring;
    struct profd_abi_text name, labels[PROFD_ABI_LABELS];
};

struct profd_abi_offer {
    uint64_t since_ns;
    int32_t pid;
    uint8_t filters;  /* how many seccomp filters profd has found safe */
    uint8_t hushed;   /* there is one more since, so no system call may be made */
    uint8_t children; /* it holds for them too */
    uint8_t yields;   /* to another profd's */
    uint8_t serial;
    char path[48], link[64]; /* of the lobby, and how its link and each seat's must begin */
};

/* Zero until the process joins, and wiped in a forked child. */
struct profd_abi_live {
    int32_t pid;
    uint32_t generation; /* of forks; a pid may come again in another namespace */
    uint8_t gate, joining;
    struct profd_abi_seat *seat;
};

struct profd_abi_process {
    uint32_t version, strangers; /* in every version. The second: modules that could not join in */
    uint8_t gate;                /* 0, or the serial of the offer */
    uint32_t generation, session, thread_count, key;
    int32_t shown_fd_plus_1; /* a memfd of its own, for profd to open */
    int32_t failure;         /* the errno of the last attempt to get a seat */
    uint64_t libc, main_stack_top;
    struct profd_abi_live *live;
    struct profd_abi_offer offer;
    struct profd_abi_text name;
    struct profd_abi_thread *chunks[PROFD_ABI_THREADS / PROFD_ABI_CHUNK_THREADS];
};

#ifndef PROFD_ABI_LAYOUT_ONLY

/* ---- The program's side. ---- */

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Strict C hides these, so they are declared under other names. */
long profd_abi_syscall(long, ...) __asm__("syscall");
int profd_abi_clock_gettime(int, struct timespec *) __asm__("clock_gettime");
int profd_abi_thread_clock(pthread_t, int *) __asm__("pthread_getcpuclockid");
int profd_abi_each_module(int (*)(const uint64_t *, size_t, void *),
                          void *) __asm__("dl_iterate_phdr");
size_t profd_abi_strnlen(const char *, size_t) __asm__("strnlen");

/* One for each executable or library. */
extern __attribute__((weak, visibility("hidden"))) struct profd_abi_process *profd_abi_state_1;
struct profd_abi_process *profd_abi_state_1;

#define PROFD_ABI_INLINE static __inline__ __attribute__((always_inline, unused))
#define PROFD_ABI_CALLED static __attribute__((noinline, unused))
#define PROFD_ABI_RARE static __attribute__((noinline, unused, cold))
#define PROFD_ABI_ADD(place) __atomic_fetch_add(&(place), 1, __ATOMIC_ACQ_REL)
#define PROFD_ABI_SWAP(place, old, value) __sync_bool_compare_and_swap(&(place), old, value)
#define PROFD_ABI_SYS(call, ...) profd_abi_syscall(SYS_##call, __VA_ARGS__)
#define PROFD_ABI_AT(call, ...) profd_abi_syscall(SYS_##call, -100L /* AT_FDCWD */, __VA_ARGS__)

/* The kernel's constants, which strict C hides too. */
#define PROFD_ABI_CLOEXEC 0x80000L
#define PROFD_ABI_RDWR_CLOEXEC 0x80002L
#define PROFD_ABI_CLOEXEC_SEALABLE 3L
#define PROFD_ABI_MAP_SHARED 1L
#define PROFD_ABI_MAP_ANONYMOUS 0x22L
#define PROFD_ABI_DONTFORK 10L
#define PROFD_ABI_DONTDUMP 16L
#define PROFD_ABI_WIPEONFORK 18L
#define PROFD_ABI_GET_NAME 16L
#define PROFD_ABI_GET_SECCOMP 21L

#define PROFD_ABI_CHUNK_BYTES (PROFD_ABI_CHUNK_THREADS * sizeof(struct profd_abi_thread))
#define PROFD_ABI_SHOWN_POSITION 0x70726f6664L /* tells the memfd from a reuse of its number */
#define PROFD_ABI_MARKER_SPARE_BYTES (PROFD_ABI_RING_BYTES / 4) /* a flood leaves labels room */
#define PROFD_ABI_SPARE_BYTES 16384 /* of a ring, for what must not be lost */

PROFD_ABI_INLINE int profd_attached(void)
{
    const struct profd_abi_process *process = profd_abi_state_1;
    return __builtin_expect(process && __atomic_load_n(&process->gate, __ATOMIC_RELAXED), 0);
}

PROFD_ABI_INLINE uint64_t profd_abi_now(void)
{
    struct timespec now = {0, 0};
    profd_abi_clock_gettime(1, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

PROFD_ABI_RARE void *profd_abi_map(size_t bytes, long fd)
{
    long flags = fd < 0 ? PROFD_ABI_MAP_ANONYMOUS : PROFD_ABI_MAP_SHARED;
    long address = PROFD_ABI_SYS(mmap, 0L, bytes, 3L, flags, fd, 0L);
    if (address != -1 && fd >= 0) {
        PROFD_ABI_SYS(madvise, address, bytes, PROFD_ABI_DONTFORK);
        PROFD_ABI_SYS(madvise, address, bytes, PROFD_ABI_DONTDUMP);
        PROFD_ABI_SYS(munlock, address, bytes); /* or mlockall would fill the rings */
    }
    return address == -1 ? NULL : (void *)address;
}

/* The path of profd's memfd means something else in a container, or once profd has gone. */
PROFD_ABI_RARE int profd_abi_path_holds(const struct profd_abi_offer *offer, const char *path)
{
    char link[sizeof offer->link] = "";
    errno = 0;
    PROFD_ABI_AT(readlinkat, path, link, sizeof link - 1);
    return offer->link[0] &&
           strncmp(link, offer->link, profd_abi_strnlen(offer->link, sizeof link)) == 0;
}

/* The first page of one of profd's memfds, or NULL. */
PROFD_ABI_RARE void *profd_abi_map_path(const struct profd_abi_offer *offer, const char *path)
{
    void *page;
    long fd =
        profd_abi_path_holds(offer, path) ? PROFD_ABI_AT(openat, path, PROFD_ABI_RDWR_CLOEXEC) : -1;
    if (fd < 0)
        return NULL;
    page = profd_abi_map(PROFD_ABI_PAGE_BYTES, fd);
    PROFD_ABI_SYS(close, fd);
    return page;
}

/* One of the seats that profd holds ready. */
PROFD_ABI_RARE void *profd_abi_take_seat(const struct profd_abi_offer *offer)
{
    char self[16] = "";
    struct profd_abi_lobby *lobby;
    void *seat = NULL;
    int32_t pid;
    uint32_t i;
    PROFD_ABI_AT(readlinkat, "/proc/self", self, sizeof self - 1);
    pid = (int32_t)strtoul(self, NULL, 10);
    if (!pid || (lobby = (struct profd_abi_lobby *)profd_abi_map_path(offer, offer->path)) == NULL)
        return NULL;
    for (i = 0; i < PROFD_ABI_LOAD(lobby->seat_count) && i < PROFD_ABI_SEATS; i++) {
        if (PROFD_ABI_SWAP(lobby->pids[i], 0, pid)) {
            seat = profd_abi_map_path(offer, lobby->paths[i]);
            PROFD_ABI_ADD(lobby->arrivals);
            break;
        }
    }
    PROFD_ABI_SYS(munmap, lobby, PROFD_ABI_PAGE_BYTES);
    return seat;
}

PROFD_ABI_RARE void profd_abi_close_shown(struct profd_abi_process *process)
{
    long fd = __atomic_exchange_n(&process->shown_fd_plus_1, 0, __ATOMIC_ACQ_REL) - 1L;
    if (fd >= 0 && PROFD_ABI_SYS(lseek, fd, 0L, 1L) == PROFD_ABI_SHOWN_POSITION)
        PROFD_ABI_SYS(close, fd);
}

/* A child may give up privileges and never make a call, so it is not to keep its parent's seat. */
PROFD_ABI_RARE void profd_abi_forked(void)
{
    int saved_errno = errno;
    if (!profd_abi_state_1->offer.hushed)
        profd_abi_close_shown(profd_abi_state_1);
    errno = saved_errno;
}

/* Where profd's seats are out of reach: one that stays open until profd has it too. */
PROFD_ABI_RARE void *profd_abi_make_seat(struct profd_abi_process *process)
{
    uint64_t file_limit[2] = {0, 0}; /* going past it raises SIGXFSZ */
    void *seat = NULL;
    long fd;
    PROFD_ABI_SYS(prlimit64, 0L, 1L, 0L, file_limit);
    errno = EFBIG;
    if (file_limit[0] < PROFD_ABI_SEAT_BYTES)
        return NULL;
    fd = PROFD_ABI_SYS(memfd_create, PROFD_ABI_MEMFD, PROFD_ABI_CLOEXEC_SEALABLE);
    if (fd >= 0 && PROFD_ABI_SYS(ftruncate, fd, PROFD_ABI_SEAT_BYTES) == 0 &&
        PROFD_ABI_SYS(lseek, fd, PROFD_ABI_SHOWN_POSITION, 0L) > 0)
        seat = profd_abi_map(PROFD_ABI_PAGE_BYTES, fd);
    if (seat)
        PROFD_ABI_STORE(process->shown_fd_plus_1, (int32_t)fd + 1);
    else if (fd >= 0)
        PROFD_ABI_SYS(close, fd);
    return seat;
}

PROFD_ABI_RARE void profd_abi_copy_maps(struct profd_abi_seat *seat)
{
    long fd = PROFD_ABI_AT(openat, "/proc/self/maps", PROFD_ABI_CLOEXEC), count;
    size_t used = 0;
    if (fd < 0)
        return;
    while ((count = PROFD_ABI_SYS(read, fd, seat->maps + used, sizeof seat->maps - used)) > 0)
        used += (size_t)count;
    PROFD_ABI_SYS(close, fd);
}

/* This thread's seccomp filters, or -1 if procfs does not say. */
PROFD_ABI_RARE int profd_abi_count_filters(void)
{
    static const char field[] = "\nSeccomp_filters:\t";
    long fd = PROFD_ABI_AT(openat, "/proc/thread-self/status", PROFD_ABI_CLOEXEC), length, i;
    char text[256] = "";
    size_t matched = 0;
    int count = -1;
    if (fd < 0)
        return -1;
    while ((length = PROFD_ABI_SYS(read, fd, text, sizeof text)) > 0) {
        for (i = 0; i < length; i++) {
            if (!field[matched] && text[i] != '\n')
                count = (count < 0 ? 0 : 10 * count) + text[i] - '0';
            else
                matched = text[i] == field[matched] ? matched + 1 : text[i] == '\n';
        }
    }
    PROFD_ABI_SYS(close, fd);
    return count;
}

/* Whether this thread has no filter but those that profd has checked. Asking takes a system call
 * too: the loader has just been allowed to read files, but later a filter more often allows prctl.
 */
PROFD_ABI_RARE int profd_abi_filters_hold(const struct profd_abi_offer *offer, int loading)
{
    int count = loading ? profd_abi_count_filters() : -1;
    if (count >= 0)
        return count <= offer->filters;
    count = (int)PROFD_ABI_SYS(prctl, PROFD_ABI_GET_SECCOMP, 0L, 0L, 0L, 0L);
    return count == 0 || (count < 0 && errno == EINVAL) ||
           (offer->filters && profd_abi_count_filters() <= offer->filters);
}

/* The new seat takes the place of the old one, which threads may be reading. */
PROFD_ABI_RARE int profd_abi_sit_down(struct profd_abi_process *process)
{
    struct profd_abi_live *live = process->live;
    struct profd_abi_seat *seat = (struct profd_abi_seat *)profd_abi_take_seat(&process->offer);
    if (seat && process->offer.pid != live->pid)
        profd_abi_copy_maps(seat);
    if (!seat && (seat = (struct profd_abi_seat *)profd_abi_make_seat(process)) == NULL)
        return 0;
    seat->lease_ns = profd_abi_now() + PROFD_ABI_LEASE_NS;
    seat->process = (uintptr_t)process;
    seat->inner_pid = live->pid;
    PROFD_ABI_SYS(prctl, PROFD_ABI_GET_NAME, seat->name, 0L, 0L, 0L);
    PROFD_ABI_STORE(seat->joined_ns, seat->lease_ns - PROFD_ABI_LEASE_NS);
    if (live->seat)
        return PROFD_ABI_SYS(mremap, seat, PROFD_ABI_PAGE_BYTES, PROFD_ABI_PAGE_BYTES, 3L,
                             live->seat) != -1;
    PROFD_ABI_STORE(live->seat, seat);
    return 1;
}

/* Unless another offer has opened it since. Returns 0, as a failure to connect. */
PROFD_ABI_INLINE int profd_abi_shut(struct profd_abi_process *process, uint8_t gate)
{
    (void)PROFD_ABI_SWAP(process->gate, gate, 0);
    return 0;
}

/* Accepts an offer, or shuts the gate. The caller has seen to the filters. */
PROFD_ABI_RARE int profd_abi_join(struct profd_abi_process *process, uint8_t gate)
{
    struct profd_abi_live *live = process->live;
    if (PROFD_ABI_SYS(madvise, live, PROFD_ABI_PAGE_BYTES, PROFD_ABI_WIPEONFORK) != 0) {
        process->failure = errno;
        return profd_abi_shut(process, gate);
    }
    if (!PROFD_ABI_SWAP(live->joining, 0, 1))
        return 0;
    if (live->gate != gate) {
        int invited, seated;
        if (!live->generation) {
            live->pid = (int32_t)profd_abi_syscall(SYS_getpid);
            live->generation = ++process->generation;
        }
        profd_abi_close_shown(process);
        invited = process->offer.children || process->offer.pid == live->pid;
        seated = invited && profd_abi_sit_down(process);
        process->failure = invited && !seated ? errno : 0;
        PROFD_ABI_ADD(process->session);
        if (seated)
            PROFD_ABI_STORE(live->gate, gate);
        else
            profd_abi_shut(process, gate);
    }
    PROFD_ABI_STORE(live->joining, 0);
    return live->gate == gate;
}

/* The id of a thread's clock holds that of the thread, and takes no system call. */
PROFD_ABI_INLINE int32_t profd_abi_tid(void)
{
    int clock = 0;
    profd_abi_thread_clock(pthread_self(), &clock);
    return ~(clock >> 3);
}

/* The record of a thread that has ended, or a new one. */
PROFD_ABI_RARE struct profd_abi_thread *profd_abi_claim(struct profd_abi_process *process)
{
    struct profd_abi_thread *thread = NULL, *chunk;
    uint32_t count = PROFD_ABI_LOAD(process->thread_count), i;
    for (i = 0; i < count && i < PROFD_ABI_THREADS && !thread; i++) {
        chunk = PROFD_ABI_LOAD(process->chunks[i / PROFD_ABI_CHUNK_THREADS]);
        if (chunk && sem_trywait(&chunk[i % PROFD_ABI_CHUNK_THREADS].vacant) == 0)
            thread = &chunk[i % PROFD_ABI_CHUNK_THREADS];
    }
    if (!thread) {
        if (count >= PROFD_ABI_THREADS ||
            (i = PROFD_ABI_ADD(process->thread_count)) >= PROFD_ABI_THREADS)
            return NULL;
        if (!PROFD_ABI_LOAD(process->chunks[i / PROFD_ABI_CHUNK_THREADS])) {
            chunk = (struct profd_abi_thread *)profd_abi_map(PROFD_ABI_CHUNK_BYTES, -1);
            if (!chunk)
                return NULL;
            if (!PROFD_ABI_SWAP(process->chunks[i / PROFD_ABI_CHUNK_THREADS], NULL, chunk))
                PROFD_ABI_SYS(munmap, chunk, PROFD_ABI_CHUNK_BYTES);
        }
        thread = &process->chunks[i / PROFD_ABI_CHUNK_THREADS][i % PROFD_ABI_CHUNK_THREADS];
        thread->index = i; /* a zeroed semaphore is a taken one, in glibc and musl */
    }
    thread->tid = profd_abi_tid();
    thread->self = (uintptr_t)pthread_self();
    thread->session = 0;
    thread->loop = thread->label_depth = thread->label_count = thread->in_call = 0;
    thread->name.length = thread->stack_low = 0;
    return thread;
}

PROFD_ABI_RARE void profd_abi_complain(struct profd_abi_process *process, int trouble)
{
    struct profd_abi_seat *seat = PROFD_ABI_LOAD(process->live->seat);
    if (seat && profd_attached())
        PROFD_ABI_ADD(seat->troubles[trouble]);
}

/* A thread's first call. */
PROFD_ABI_RARE struct profd_abi_thread *profd_abi_enrol(struct profd_abi_process *process)
{
    int saved_errno = errno;
    struct profd_abi_thread *thread = profd_abi_claim(process);
    if (thread &&
        (pthread_getspecific(process->key) || pthread_setspecific(process->key, thread) != 0)) {
        sem_post(&thread->vacant); /* a signal handler was faster */
        thread = (struct profd_abi_thread *)pthread_getspecific(process->key);
    }
    if (!thread)
        profd_abi_complain(process, PROFD_ABI_NO_RING);
    errno = saved_errno;
    return thread;
}

/* Room for an event, with `spare` bytes to be left after it; or NULL. */
PROFD_ABI_INLINE struct profd_abi_event *profd_abi_reserve(struct profd_abi_ring *ring,
                                                           size_t bytes, size_t spare)
{
    uint64_t head = ring->head, tail = PROFD_ABI_LOAD(ring->tail);
    uint64_t offset = head & (PROFD_ABI_RING_BYTES - 8), next_lap = head - offset;
    next_lap += PROFD_ABI_RING_BYTES;
    if (tail == ring->lap_end)
        tail = (tail + PROFD_ABI_RING_BYTES - 1) & ~(PROFD_ABI_RING_BYTES - 1);
    if (offset && (tail == head || offset + bytes > PROFD_ABI_RING_BYTES)) {
        tail = tail == head ? next_lap : tail;
        if (next_lap + bytes + spare - tail > PROFD_ABI_RING_BYTES)
            return NULL;
        PROFD_ABI_STORE(ring->lap_end, head);
        PROFD_ABI_STORE(ring->head, next_lap);
        offset = 0;
    } else if (head + bytes + spare - tail > PROFD_ABI_RING_BYTES) {
        return NULL;
    }
    return (struct profd_abi_event *)(void *)(ring->data + offset);
}

/* Writes an event but for its last `rest` bytes, and returns where those go; or NULL. */
PROFD_ABI_INLINE char *profd_abi_draft(struct profd_abi_ring *ring, uint64_t now_ns, int kind,
                                       uint32_t value, const void *data, size_t length, size_t rest,
                                       size_t spare)
{
    size_t bytes = sizeof(struct profd_abi_event) + PROFD_ABI_PADDED(length) + rest;
    struct profd_abi_event *event = profd_abi_reserve(ring, bytes, spare);
    if (!event) {
        ring->troubles[PROFD_ABI_FULL] += spare != 0;
        return NULL;
    }
    event->time_ns = now_ns;
    event->kind = (uint16_t)kind;
    event->length = (uint16_t)length;
    event->value = value;
    if (length)
        memcpy(event + 1, data, length);
    return (char *)(event + 1) + PROFD_ABI_PADDED(length);
}

PROFD_ABI_INLINE int profd_abi_commit(struct profd_abi_ring *ring, const char *end)
{
    if (end)
        PROFD_ABI_STORE(ring->head, (ring->head & -PROFD_ABI_RING_BYTES) + (end - ring->data));
    return end != NULL;
}

PROFD_ABI_INLINE int profd_abi_put(struct profd_abi_ring *ring, uint64_t now_ns, int kind,
                                   uint32_t value, const void *data, size_t length, size_t spare)
{
    char *end = profd_abi_draft(ring, now_ns, kind, value, data, length, 0, spare);
    return profd_abi_commit(ring, end);
}

/* For events of which few can be due at a time. They may use half of the spare room. */
PROFD_ABI_CALLED int profd_abi_tell(struct profd_abi_ring *ring, uint64_t now_ns, int kind,
                                    uint32_t value, const void *data, size_t length)
{
    return profd_abi_put(ring, now_ns, kind, value, data, length, PROFD_ABI_SPARE_BYTES / 2);
}

/* Tells of the innermost `count` labels. If a change cannot be told, they all are, later. */
PROFD_ABI_CALLED void profd_abi_tell_labels(struct profd_abi_thread *thread, uint64_t now_ns,
                                            uint32_t count)
{
    struct profd_abi_ring *ring = thread->ring;
    if (!profd_abi_reserve(ring, 2 * sizeof thread->labels, PROFD_ABI_SPARE_BYTES)) {
        if (!thread->labels_lost)
            profd_abi_put(ring, now_ns, PROFD_ABI_LABELS_LOST, 0, NULL, 0, 0);
        thread->labels_lost = 1;
        return;
    }
    if (thread->labels_lost) {
        count = thread->label_count;
        profd_abi_put(ring, now_ns, PROFD_ABI_LABELS_ANEW, thread->label_depth - count, NULL, 0, 0);
        thread->labels_lost = 0;
    } else if (!count) {
        profd_abi_put(ring, now_ns, PROFD_ABI_UNLABEL, thread->label_depth, NULL, 0, 0);
    }
    for (; count; count--) {
        uint32_t depth = thread->label_depth - count;
        const struct profd_abi_text *label = &thread->labels[depth % PROFD_ABI_LABELS];
        profd_abi_put(ring, now_ns, PROFD_ABI_LABEL, depth, label->bytes, label->length, 0);
    }
}

/* The memfd is closed, but growing a shared mapping from size 0 maps its file once more. */
PROFD_ABI_RARE struct profd_abi_ring *profd_abi_map_ring(struct profd_abi_seat *seat,
                                                         uint32_t index)
{
    size_t offset = PROFD_ABI_PAGE_BYTES + index * PROFD_ABI_RING_STRIDE;
    long file = PROFD_ABI_SYS(mremap, seat, 0L, offset + PROFD_ABI_RING_STRIDE, 1L);
    uint32_t count;
    if (file == -1)
        return NULL;
    PROFD_ABI_SYS(munmap, file, offset);
    while ((count = PROFD_ABI_LOAD(seat->ring_count)) <= index)
        PROFD_ABI_SWAP(seat->ring_count, count, index + 1);
    return (struct profd_abi_ring *)((uintptr_t)file + offset);
}

/* All that profd_abi_connect leaves out of its usual path. */
PROFD_ABI_RARE int profd_abi_reconnect(struct profd_abi_thread *thread, uint8_t gate)
{
    struct profd_abi_process *process = profd_abi_state_1;
    struct profd_abi_live *live = process->live;
    struct profd_abi_ring *ring;
    uint32_t session;
    uint64_t now_ns;
    int hushed = PROFD_ABI_LOAD(process->offer.hushed);
    thread->tid = profd_abi_tid();
    if (PROFD_ABI_LOAD(live->gate) != gate) {
        if (hushed)
            return 0;
        if (!profd_abi_filters_hold(&process->offer, 0))
            return profd_abi_shut(process, gate); /* until profd has checked them */
        if (!profd_abi_join(process, gate))
            return 0;
    }
    now_ns = profd_abi_now();
    if (!hushed &&
        (PROFD_ABI_LOAD(live->seat->taken) || now_ns > PROFD_ABI_LOAD(live->seat->lease_ns)))
        profd_abi_close_shown(process);
    if (now_ns > PROFD_ABI_LOAD(live->seat->lease_ns))
        return profd_abi_shut(process, gate);
    session = PROFD_ABI_LOAD(process->session);
    if (thread->session != session) {
        if (hushed) {
            profd_abi_complain(process, PROFD_ABI_NO_RING);
            return 0;
        }
        if (thread->ring && thread->generation == live->generation)
            PROFD_ABI_SYS(munmap, thread->ring, PROFD_ABI_RING_STRIDE);
        thread->generation = live->generation;
        thread->ring = ring = profd_abi_map_ring(live->seat, thread->index);
        if (ring && !profd_abi_tell(ring, now_ns, PROFD_ABI_THREAD, (uint32_t)thread->tid,
                                    &ring->beats, sizeof ring->beats))
            return 0;
        thread->session = session;
        thread->interval_depth = 0;
        thread->begun = 0;
        if (ring) {
            PROFD_ABI_STORE(ring->tid, (uint64_t)thread->tid);
            PROFD_ABI_STORE(ring->turn_ns, process->offer.since_ns);
            PROFD_ABI_STORE(ring->loop, thread->loop);
            profd_abi_tell(ring, now_ns, PROFD_ABI_PROCESS_NAME, 0, process->name.bytes,
                           PROFD_ABI_LOAD(process->name.length));
            profd_abi_tell(ring, now_ns, PROFD_ABI_THREAD_NAME, 0, thread->name.bytes,
                           thread->name.length);
            thread->labels_lost = 1;
            profd_abi_tell_labels(thread, now_ns, 0);
        }
    }
    if (!thread->ring)
        profd_abi_complain(process, PROFD_ABI_NO_RING);
    return thread->ring != NULL;
}

/* The time, if the thread's ring is being read; otherwise 0. */
PROFD_ABI_INLINE uint64_t profd_abi_connect(struct profd_abi_thread *thread)
{
    struct profd_abi_process *process = profd_abi_state_1;
    uint8_t gate = PROFD_ABI_LOAD(process->gate);
    int saved_errno, connected;
    if (!gate) {
#ifndef __GLIBC__ /* with glibc, profd can tell by itself which thread has forked */
        thread->tid = profd_abi_tid();
#endif
        return 0;
    }
    if (__builtin_expect(gate == PROFD_ABI_LOAD(process->live->gate) && thread->ring &&
                             thread->session == PROFD_ABI_LOAD(process->session) &&
                             !(PROFD_ABI_LOAD(process->shown_fd_plus_1) &&
                               PROFD_ABI_LOAD(process->live->seat->taken)),
                         1)) {
        uint64_t now_ns = profd_abi_now();
        if (__builtin_expect(now_ns <= PROFD_ABI_LOAD(process->live->seat->lease_ns), 1))
            return now_ns;
    }
    saved_errno = errno;
    connected = profd_abi_reconnect(thread, gate);
    errno = saved_errno;
    return connected ? profd_abi_now() : 0;
}

/* Begins a call, which is to do nothing if this is NULL. `now_ns` is as from profd_abi_connect. */
PROFD_ABI_INLINE struct profd_abi_thread *profd_abi_enter(uint64_t *now_ns)
{
    struct profd_abi_process *process = profd_abi_state_1;
    struct profd_abi_thread *thread =
        process ? (struct profd_abi_thread *)pthread_getspecific(process->key) : NULL;
    *now_ns = 0;
    if (__builtin_expect(!thread, 0) && (!process || (thread = profd_abi_enrol(process)) == NULL))
        return NULL;
    if (__builtin_expect(thread->in_call, 0)) {
        profd_abi_complain(process, PROFD_ABI_NESTED);
        return NULL;
    }
    thread->in_call = 1;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    *now_ns = profd_abi_connect(thread);
    return thread;
}

PROFD_ABI_INLINE void profd_abi_leave(struct profd_abi_thread *thread)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (thread)
        thread->in_call = 0;
}

/* One mapping holds the page that forks wipe, the process and the first threads. That is the only
 * system call of a program which has few threads and is never profiled. */
PROFD_ABI_RARE struct profd_abi_process *profd_abi_create(uint64_t *spare_word)
{
    struct profd_abi_process *process;
    pthread_key_t key;
    char *memory =
        (char *)profd_abi_map(PROFD_ABI_PAGE_BYTES + sizeof *process + PROFD_ABI_CHUNK_BYTES, -1);
    /* The destructor is libc's own, since this module may be unloaded before a thread ends. */
    if (!memory || pthread_key_create(&key, (void (*)(void *))(uintptr_t)sem_post) != 0)
        return NULL;
    process = (struct profd_abi_process *)(void *)(memory + PROFD_ABI_PAGE_BYTES);
    process->version = PROFD_ABI_VERSION;
    process->key = key;
    process->libc = (uintptr_t)getauxval;
    process->main_stack_top = (uintptr_t)spare_word;
    process->live = (struct profd_abi_live *)(void *)memory;
    process->chunks[0] = (struct profd_abi_thread *)(void *)(process + 1);
    return process;
}

/* Opens the gate for the offer of `profd run`, if there is one. */
PROFD_ABI_RARE void profd_abi_inherit(struct profd_abi_process *process)
{
    const char *text = getauxval(AT_SECURE) ? NULL : getenv(PROFD_ABI_VARIABLE);
    const char *path = text ? strchr(text, ',') : NULL, *link = path ? strchr(++path, ',') : NULL;
    struct profd_abi_offer *offer = &process->offer;
    char space[32] = "", *rest; /* as in "pid:[4026531836]" */
    if (!link || (size_t)(link - path) >= sizeof offer->path || strlen(link) >= sizeof offer->link)
        return;
    memcpy(offer->path, path, (size_t)(link - path));
    memcpy(offer->link, link + 1, strlen(link));
    offer->filters = (uint8_t)strtoul(text, &rest, 10);
    if (!profd_abi_filters_hold(offer, 1))
        return;
    /* The variable outlives profd. Had it been there, it would be seen in its own namespace. */
    if (!profd_abi_path_holds(offer, offer->path) && errno != EACCES &&
        PROFD_ABI_AT(readlinkat, "/proc/self/ns/pid", space, sizeof space - 1) > 0 &&
        strtoul(space + 5, NULL, 10) == strtoul(rest + 1, NULL, 10))
        return;
    process->gate = offer->serial = offer->children = 1;
    offer->since_ns = profd_abi_now();
}

/* The third word of a dl_phdr_info is the address of the module's program headers. */
PROFD_ABI_RARE int profd_abi_is_program(const uint64_t *module, size_t bytes, void *unused)
{
    (void)bytes, (void)unused;
    return module[2] == getauxval(AT_PHDR);
}

PROFD_ABI_RARE void profd_abi_start(uint64_t *spare_word)
{
    struct profd_abi_process *process;
    uint64_t now_ns;
    int inherited;
    /* After dlmopen, or dlopen in a static program, this module has a libc of its own, which does
     * not list the program. Its pthread keys would be the program's over again. */
    if (!profd_abi_each_module(profd_abi_is_program, NULL) ||
        (profd_abi_state_1 = process = profd_abi_create(spare_word)) == NULL)
        return;
    profd_abi_inherit(process);
    inherited = process->gate;
    PROFD_ABI_STORE(*spare_word, (uintptr_t)process | PROFD_ABI_TAG); /* a seat is judged by it */
    /* This thread gets its ring now, before the program can install a seccomp filter. */
    if (inherited && profd_abi_join(process, 1))
        profd_abi_leave(profd_abi_enter(&now_ns));
}

/* The auxiliary vector ends in two zero words, just below the random bytes or a word of padding. */
static __attribute__((constructor(101), cold)) void profd_abi_load(void)
{
    int saved_errno = errno;
    uint64_t *end = profd_abi_state_1 ? NULL : (uint64_t *)(getauxval(AT_RANDOM) & ~7UL);
    if (end && !end[-2] && !end[-1]) {
        profd_abi_start(end - 1);
    } else if (end && !end[-2] && (end[-1] & PROFD_ABI_TAG_MASK) == PROFD_ABI_TAG) {
        struct profd_abi_process *process = (struct profd_abi_process *)(end[-1] - PROFD_ABI_TAG);
        if (process->version == PROFD_ABI_VERSION && process->libc == (uintptr_t)getauxval)
            profd_abi_state_1 = process;
        else
            PROFD_ABI_ADD(process->strangers);
    }
    if (end && profd_abi_state_1) /* by each module, since a handler goes when its module does */
        pthread_atfork(NULL, NULL, profd_abi_forked);
    errno = saved_errno;
}

/* At most `limit` bytes, and whole characters. */
PROFD_ABI_INLINE size_t profd_abi_measure(const char *text, size_t limit)
{
    size_t length = text ? profd_abi_strnlen(text, limit + 1) : 0;
    if (__builtin_expect(length <= limit, 1))
        return length;
    profd_abi_complain(profd_abi_state_1, PROFD_ABI_CUT);
    __asm__("" : "+r"(text)); /* or GCC warns of short literals, which never come this far */
    for (length = limit; length > limit - 3 && (text[length] & 0xc0) == 0x80;)
        length--;
    return length;
}

PROFD_ABI_CALLED void profd_abi_mark(int kind, const char *name, uint32_t key)
{
    uint64_t now_ns;
    struct profd_abi_thread *thread = profd_abi_enter(&now_ns);
    if (now_ns) {
        int told = profd_abi_put(
            thread->ring, now_ns, kind, kind == PROFD_ABI_BEGIN ? thread->interval_depth : key,
            name, profd_abi_measure(name, PROFD_ABI_TEXT_BYTES), PROFD_ABI_MARKER_SPARE_BYTES);
        if (kind == PROFD_ABI_BEGIN) {
            thread->interval_depth++;
            thread->begun = thread->begun << 1 | (uint64_t)told;
        }
    }
    profd_abi_leave(thread);
}

PROFD_ABI_CALLED void profd_abi_end(void)
{
    uint64_t now_ns;
    struct profd_abi_thread *thread = profd_abi_enter(&now_ns);
    if (now_ns && !thread->interval_depth) {
        thread->ring->troubles[PROFD_ABI_STRAY_END]++;
    } else if (now_ns) {
        thread->interval_depth--;
        if (thread->begun & 1)
            profd_abi_put(thread->ring, now_ns, PROFD_ABI_END, thread->interval_depth, NULL, 0, 0);
        thread->begun >>= 1;
    }
    profd_abi_leave(thread);
}

/* Where the readable stack above `sp` ends. glibc and musl keep a thread's own data on top of its
 * stack; any other stack ends where memory does. The kernel reads the mask before it refuses. */
PROFD_ABI_CALLED uint64_t profd_abi_stack_top(struct profd_abi_thread *thread, uint64_t sp)
{
    uint64_t own = (uintptr_t)pthread_self(), main_top = profd_abi_state_1->main_stack_top;
    uint64_t top = own > sp && (own < main_top || main_top < sp) ? own : main_top, page;
    int saved_errno = errno;
    if (top == main_top && top - sp <= PROFD_ABI_STACK_BYTES)
        return top; /* the kernel maps nothing else so near */
    if (sp < top && thread->stack_low && sp >= thread->stack_low &&
        top - thread->stack_low <= PROFD_ABI_STACK_BYTES)
        return top;
    for (page = (sp | 4095) + 1; page - sp <= PROFD_ABI_STACK_BYTES; page += 4096) {
        if (sp < top && page >= top) {
            thread->stack_low = sp & ~4095UL;
            page = top;
            break;
        }
        if (PROFD_ABI_LOAD(profd_abi_state_1->offer.hushed) ||
            PROFD_ABI_SYS(rt_sigprocmask, -1L, page, 0L, 8L) != -1 || errno != EINVAL)
            break;
    }
    errno = saved_errno;
    return page;
}

/* profd walks the copy, since only it has the unwind data at hand. */
PROFD_ABI_CALLED __attribute__((no_sanitize("address", "thread"))) void
profd_abi_mark_stack(const char *name, struct profd_abi_frame *frame)
{
    uint64_t now_ns;
    struct profd_abi_thread *thread = profd_abi_enter(&now_ns);
    if (now_ns) {
        struct profd_abi_ring *ring = thread->ring;
        size_t length = profd_abi_measure(name, PROFD_ABI_TEXT_BYTES), i;
        size_t bytes = (profd_abi_stack_top(thread, frame->sp) - frame->sp) & ~7UL;
        char *next;
        frame->capped = bytes > PROFD_ABI_STACK_BYTES;
        bytes = frame->capped ? PROFD_ABI_STACK_BYTES : bytes;
        next = profd_abi_draft(ring, now_ns, PROFD_ABI_STACK, (uint32_t)bytes, name, length,
                               sizeof *frame + bytes, PROFD_ABI_MARKER_SPARE_BYTES);
        if (next) {
            uint64_t *words = (uint64_t *)(void *)(next + sizeof *frame);
            memcpy(next, frame, sizeof *frame);
            for (i = 0; i < bytes / 8; i++) /* a sanitizer's memcpy would object */
                words[i] = ((const volatile uint64_t *)frame->sp)[i];
            profd_abi_commit(ring, (char *)(words + i));
        }
    }
    profd_abi_leave(thread);
}

/* The pc, sp and frame pointer at this place. Naming x30 makes the function save it before. */
#ifdef __x86_64__
#define PROFD_ABI_CAPTURE(frame)                                                                   \
    __asm__ __volatile__("{lea 0(%%rip), %0; mov %%rsp, %1; mov %%rbp, %2"                         \
                         "|lea %0, [rip]; mov %1, rsp; mov %2, rbp}"                               \
                         : "=a"((frame).pc), "=c"((frame).sp), "=d"((frame).fp))
#else
#define PROFD_ABI_CAPTURE(frame)                                                                   \
    __asm__ __volatile__("adr x9, .; mov x10, sp; stp x9, x10, [%0]; str x29, [%0, 16]"            \
                         :                                                                         \
                         : "r"(&(frame))                                                           \
                         : "x9", "x10", "x30", "memory")
#endif

#define profd_mark_with_stack(name)                                                                \
    do {                                                                                           \
        const char *profd_abi_name = (name);                                                       \
        if (profd_attached()) {                                                                    \
            struct profd_abi_frame profd_abi_here = {0, 0, 0, 0};                                  \
            PROFD_ABI_CAPTURE(profd_abi_here);                                                     \
            profd_abi_mark_stack(profd_abi_name, &profd_abi_here);                                 \
        }                                                                                          \
    } while (0)

/* Labels, names and the state of a loop are also kept while profd is away, for when it comes. */
PROFD_ABI_CALLED void profd_label_push(const char *key, const char *value)
{
    uint64_t now_ns;
    struct profd_abi_thread *thread = profd_abi_enter(&now_ns);
    if (thread) {
        struct profd_abi_text *label = &thread->labels[thread->label_depth++ % PROFD_ABI_LABELS];
        size_t key_length = profd_abi_measure(key, PROFD_ABI_KEY_BYTES);
        size_t length = profd_abi_measure(value, PROFD_ABI_TEXT_BYTES - 1 - key_length);
        memcpy(label->bytes, key ? key : "", key_length);
        label->bytes[key_length] = '\0';
        memcpy(label->bytes + key_length + 1, value ? value : "", length);
        label->length = key_length + 1 + length;
        if (thread->label_count < PROFD_ABI_LABELS)
            thread->label_count++;
        else if (now_ns)
            thread->ring->troubles[PROFD_ABI_DEEP_LABEL]++;
        thread->untold += !now_ns;
        if (now_ns)
            profd_abi_tell_labels(thread, now_ns, 1);
        profd_abi_leave(thread);
    }
}

PROFD_ABI_CALLED void profd_label_pop(void)
{
    uint64_t now_ns;
    struct profd_abi_thread *thread = profd_abi_enter(&now_ns);
    if (thread) {
        if (now_ns && !thread->label_depth)
            thread->ring->troubles[PROFD_ABI_STRAY_POP]++;
        thread->label_depth -= thread->label_depth > 0;
        thread->label_count -= thread->label_count > 0;
        thread->untold += !now_ns;
        if (now_ns)
            profd_abi_tell_labels(thread, now_ns, 0);
        profd_abi_leave(thread);
    }
}

PROFD_ABI_CALLED void profd_abi_turn(uint32_t next)
{
    uint64_t now_ns;
    struct profd_abi_thread *thread = profd_abi_enter(&now_ns);
    if (thread) {
        struct profd_abi_ring *ring = thread->ring;
        uint32_t was_busy = thread->loop & PROFD_ABI_BUSY;
        thread->loop = (thread->loop & PROFD_ABI_TELLS_IDLE) | next;
        if (now_ns) {
            if (was_busy && now_ns - ring->turn_ns >= PROFD_ABI_STALL_NS)
                profd_abi_tell(ring, now_ns, PROFD_ABI_STALL, thread->loop, &ring->turn_ns,
                               sizeof ring->turn_ns);
            PROFD_ABI_STORE(ring->turn_ns, now_ns);
            PROFD_ABI_STORE(ring->loop, thread->loop);
            PROFD_ABI_STORE(ring->beats, ring->beats + (next & PROFD_ABI_BUSY));
        }
        profd_abi_leave(thread);
    }
}

PROFD_ABI_RARE void profd_abi_rename(int kind, const char *name)
{
    uint64_t now_ns;
    struct profd_abi_thread *thread = profd_abi_enter(&now_ns);
    if (thread) {
        size_t length = profd_abi_measure(name, PROFD_ABI_TEXT_BYTES);
        struct profd_abi_text *text =
            kind == PROFD_ABI_THREAD_NAME ? &thread->name : &profd_abi_state_1->name;
        memcpy(text->bytes, name ? name : "", length);
        PROFD_ABI_STORE(text->length, length);
        if (now_ns)
            profd_abi_tell(thread->ring, now_ns, kind, 0, name, length);
        profd_abi_leave(thread);
    }
}

/* The calls that remain. The first three cost one test while profd is away. */
/* clang-format off */
PROFD_ABI_INLINE void profd_mark(const char *name)
    { if (profd_attached()) profd_abi_mark(PROFD_ABI_MARK, name, 0); }
PROFD_ABI_INLINE void profd_begin(const char *name)
    { if (profd_attached()) profd_abi_mark(PROFD_ABI_BEGIN, name, 0); }
PROFD_ABI_INLINE void profd_end(void) { if (profd_attached()) profd_abi_end(); }
PROFD_ABI_INLINE void profd_heartbeat(void) { profd_abi_turn(PROFD_ABI_BUSY); }
PROFD_ABI_INLINE void profd_idle(void) { profd_abi_turn(PROFD_ABI_TELLS_IDLE); }
PROFD_ABI_INLINE void profd_name_thread(const char *name)
    { profd_abi_rename(PROFD_ABI_THREAD_NAME, name); }
PROFD_ABI_INLINE void profd_name_process(const char *name)
    { profd_abi_rename(PROFD_ABI_PROCESS_NAME, name); }
/* clang-format on */

#ifdef __cplusplus
}
#endif
#endif /* PROFD_ABI_LAYOUT_ONLY */

#else

#define profd_attached() 0
#define profd_mark(name) ((void)(name))
#define profd_mark_with_stack(name) ((void)(name))
#define profd_begin(name) ((void)(name))
#define profd_end() ((void)0)
#define profd_label_push(key, value) ((void)(key), (void)(value))
#define profd_label_pop() ((void)0)
#define profd_heartbeat() ((void)0)
#define profd_idle() ((void)0)
#define profd_name_thread(name) ((void)(name))
#define profd_name_process(name) ((void)(name))

#endif

#ifdef __cplusplus
namespace profd
{

class Interval
{
  public:
    explicit Interval(const char *name) noexcept : begun_(profd_attached() != 0)
    {
        if (begun_)
            profd_begin(name);
    }
    ~Interval()
    {
        if (begun_)
            profd_end();
    }
    Interval(const Interval &) = delete;
    Interval &operator=(const Interval &) = delete;

  private:
    bool begun_;
};

class Label
{
  public:
    Label(const char *key, const char *value) noexcept
    {
        profd_label_push(key, value);
    }
    ~Label()
    {
        profd_label_pop();
    }
    Label(const Label &) = delete;
    Label &operator=(const Label &) = delete;
};

} // namespace profd
#endif

#endif
