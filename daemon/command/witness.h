/* A helper process that shares the process group of `profd run` and its command.
 *
 * A signal does not say whether it was sent to one process or to the whole group. One that the
 * witness has too was sent to the group, so the command has had it already. The witness also keeps
 * an eye on the command while profd is stopped. It ends when its channel is closed. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct witness {
    pid_t pid;
    int channel;
};

/* Call it with every signal blocked, before there are threads. If it cannot start, it sees
 * nothing. */
void witness_start(struct witness *witness, pid_t command);
void witness_stop(struct witness *witness);

/* Whether it has had the signal since the last such question. */
bool witness_saw(const struct witness *witness, int signal);

/* Until the next question, it sends profd SIGCONT whenever the command is not stopped. */
void witness_watch(const struct witness *witness);
