/* Reads records from a ring. The target may have written anything there, and may still be. */
#pragma once

#include "daemon/recording/intake.h"

/* Returns whether the record is sound. It is the target's again afterwards. */
typedef bool record_taker(void *context, const void *record, size_t bytes);

/* Hands over what a ring holds, and tells the intake how much that was. Damage is counted in
 * `reader`. */
void record_drain(struct ring *ring, struct ring_reader *reader, struct intake *intake,
                  record_taker *take, void *context);

/* False if it is no sample. `sample` points into the record; its time is the record's Unix time. */
bool record_read(const void *record, size_t bytes, struct raw_sample *sample);
