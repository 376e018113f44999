/* The ledger as `status` and every report show it. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "common/profile/ledger.h"

/* One line of totals, then one for each reason; every line begins with `indent`.
 *
 *   Ledger    9.96 s sampled of 10.00 s that the kernel charged (99.6%)
 *             40.0 ms unsampled (0.4%): threads too short to sample */
void ledger_lines_print(FILE *stream, const struct ledger *ledger, const char *indent);

/* {kernel_ns, sampled_ns, unsampled_ns, truncated_ns, losses: [{kind, reason, count, time_ns}]}.
 * A new reference, or NULL when memory is short. */
json_t *ledger_lines_json(const struct ledger *ledger);
