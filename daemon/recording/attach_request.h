/* What a recording is to cover, and for whom. */
#pragma once

#include "common/protocol/sampling.h"
#include "common/protocol/scope.h"
#include "daemon/target/access.h"

struct hall;

struct attach_request {
    pid_t pid;
    struct credentials owner; /* checked against every process, again after each exec */
    struct sampling sampling;
    const char *title;  /* may be NULL */
    bool paused;        /* only check that it can be sampled */
    bool from_birth;    /* the caller has just started it: count its CPU time from zero */
    struct scope scope; /* unless that is a process, there is no pid */
    bool kept;          /* it is the keeper's: apart from other targets, and hidden from clients */
    struct hall **hall; /* NULL, or one that the process was born with, for the recording to take */
};
