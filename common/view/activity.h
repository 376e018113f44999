/* The timeline's table: CPU use, waiting and memory, in steps that end at round clock times. */
#pragma once

#include "common/view/chronicle.h"
#include "common/view/screen.h"

void activity_print(const struct screen *screen, const struct chronicle *chronicle, size_t columns);

/* Writes the list "activity". */
void activity_write_json(struct json_report *report, const struct chronicle *chronicle);
