/* What is leaking: the heap view, and its short form in the summary. Each returns 0 or -ENOMEM. */
#pragma once

#include "common/view/json_report.h"
#include "common/view/screen.h"

/* Nothing is written for a recording without --heap. */
int heap_summary_print(const struct screen *screen, const struct profile *profile, size_t columns);
int heap_summary_json(struct json_report *report, const struct profile *profile);
