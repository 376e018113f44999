/* Weights and shares as people read them. */
#pragma once

#include "common/profile/profile.h"

/* Short text, returned by value so that several can be arguments of one printf. */
struct amount {
    char text[40];
};

/* "1.25 s", "40.0 ms" */
struct amount amount_time(double ns);

/* For clock time, which may be long: "1.25 s", "12 min 5 s", "3 h 20 min", "2 d 4 h" */
struct amount amount_span(uint64_t ns);

/* "3.50 MiB" */
struct amount amount_bytes(double bytes);

/* A weight in the profile's unit: "1.25 s", "3.5 MiB", or a bare number of samples. */
struct amount amount_weight(const struct profile *profile, double weight);

/* The same, but "285 samples". */
struct amount amount_with_unit(const struct profile *profile, double weight);

/* "12.3%". Only all is "100.0%", and only nothing is "0.0%". */
struct amount amount_share(double part, double whole);

/* "2027-01-02 09:53:04", in local time. */
struct amount amount_date(uint64_t unix_ns);

enum clock_form {
    CLOCK_FORM_TIME,  /* 09:53:04.250 */
    CLOCK_FORM_DATED, /* 2027-01-02T09:53:04.250 */
    CLOCK_FORM_ZONED, /* 2027-01-02T09:53:04.250+0100 */
};

/* The local clock at that time of the recording, as --since takes it. */
struct amount amount_clock(const struct profile *profile, uint64_t time_ns, enum clock_form form);

/* The shortest form that tells the times of so long a stretch apart. */
enum clock_form amount_clock_form(uint64_t length_ns);

/* "nanoseconds", "samples" or "bytes". */
const char *amount_unit_name(const struct profile *profile);

/* The weight of one of those. */
uint64_t amount_unit_weight(const struct profile *profile);

double amount_percent(double part, double whole);

/* The weight that counts as 1 where whole samples are wanted: a period, or a byte. */
uint64_t amount_count_weight(const struct profile *profile);
