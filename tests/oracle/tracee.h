/* A thread under ptrace, whose stack is walked just as the daemon walks a sample's copy. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "daemon/recording/finish.h"
#include "daemon/target/procfs.h"

#define REQUIRE(condition) ((condition) ? (void)0 : (perror(#condition), exit(2)))

struct tracee {
    pid_t tid;
    int dir, memory;
    struct registers registers;
    struct module_cache *modules;
    struct address_space *space;
    struct complex_stepper *stepper;
    ARRAY(uint64_t) mapping_ends;
    ARRAY(char) copy;
    struct stack stack;
};

/* A call that has not returned. */
struct call {
    uint64_t slot, return_address;
};

typedef ARRAY(struct call) call_list;

/* Each wants the thread stopped, and ends the program if it fails. */
struct tracee *tracee_create(pid_t tid);
void tracee_read_maps(struct tracee *tracee);
void tracee_read_registers(struct tracee *tracee);
/* Fills `stack`, from `registers`. */
void tracee_walk(struct tracee *tracee);

/* After a single step from `before`. */
void tracee_follow(const struct tracee *tracee, const struct registers *before, call_list *calls);
bool tracee_made_system_call(const struct tracee *tracee, const struct registers *before);

/* Prints addresses as FILE+OFFSET, on one line. */
void tracee_print(const struct tracee *tracee, const char *title, const uint64_t *addresses,
                  size_t count);
