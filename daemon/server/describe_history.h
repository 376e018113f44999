/* The part of a reply that tells of continuous profiling. */
#pragma once

#include <jansson.h>

#include "daemon/service/keeper.h"

/* With a listing, each service also has its open recordings. NULL when memory is short. */
json_t *describe_history(struct keeper *keeper, const struct profiler_listing *listing);
