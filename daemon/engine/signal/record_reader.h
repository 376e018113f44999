/* Reads a record from a ring. The target may have written anything there, and may still be. */
#pragma once

#include "daemon/recording/sample.h"

/* False if it is no sample. `sample` points into the record; its time is the record's Unix time. */
bool record_read(const void *record, size_t bytes, struct raw_sample *sample);
