/* A JSON object whose lists are written row by row, so that none is ever held whole. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "common/base/json_build.h"
#include "common/profile/profile.h"

struct json_report {
    FILE *stream;
    bool in_list, has_rows;
    int failure;
};

/* Each takes the reference that it is given; NULL counts as lack of memory. */
struct json_report json_report_begin(FILE *stream, json_t *members);
void json_report_members(struct json_report *report, json_t *members);
void json_report_list(struct json_report *report, const char *key);
void json_report_row(struct json_report *report, json_t *row);

/* For rows that repeat much: an object's members as text, to be freed, or NULL; and a row of
 * several such texts, in a list that ends in NULL. */
char *json_report_text(json_t *members);
void json_report_row_of_texts(struct json_report *report, const char *const *texts);

/* 0 or -ENOMEM. */
int json_report_end(struct json_report *report);

/* A weight in the profile's unit. */
json_t *json_report_weight(const struct profile *profile, uint64_t weight);

/* Adds `key` with the weight, and `key`_percent. Returns `object`, or NULL having freed it. */
json_t *json_report_add_share(json_t *object, const char *key, const struct profile *profile,
                              uint64_t weight, uint64_t whole);

/* {name, module} */
json_t *json_report_function(const struct profile *profile, uint32_t function);

/* {self, self_percent, total, total_percent} */
json_t *json_report_figures(const struct profile *profile, uint64_t self, uint64_t total,
                            uint64_t whole);

/* Both of those. */
json_t *json_report_costs(const struct profile *profile, uint32_t function, uint64_t self,
                          uint64_t total, uint64_t whole);
