#include "common/view/json_report.h"

#include <errno.h>

#include "common/view/amount.h"

/* In ASCII, no name can act on a terminal. */
#define DUMP_FLAGS (JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12))

static void dump(struct json_report *report, json_t *value, size_t flags)
{
    if (!value ||
        (json_dumpf(value, report->stream, DUMP_FLAGS | flags) < 0 && !ferror(report->stream)))
        report->failure = -ENOMEM;
    json_decref(value);
}

static void close_list(struct json_report *report)
{
    if (report->in_list)
        fputs("\n]", report->stream);
    report->in_list = report->has_rows = false;
}

struct json_report json_report_begin(FILE *stream, json_t *members)
{
    struct json_report report = {stream};
    fputc('{', stream);
    dump(&report, members, JSON_EMBED);
    return report;
}

void json_report_members(struct json_report *report, json_t *members)
{
    close_list(report);
    fputs(",\n", report->stream);
    dump(report, members, JSON_EMBED);
}

void json_report_list(struct json_report *report, const char *key)
{
    close_list(report);
    fprintf(report->stream, ",\n\"%s\": [", key);
    report->in_list = true;
}

static void begin_row(struct json_report *report)
{
    fputs(report->has_rows ? ",\n" : "\n", report->stream);
    report->has_rows = true;
}

void json_report_row(struct json_report *report, json_t *row)
{
    begin_row(report);
    dump(report, row, 0);
}

char *json_report_text(json_t *members)
{
    char *text = json_dumps(members, DUMP_FLAGS | JSON_EMBED);
    json_decref(members);
    return text;
}

void json_report_row_of_texts(struct json_report *report, const char *const *texts)
{
    begin_row(report);
    for (size_t i = 0; texts[i]; i++) {
        fputs(i ? ", " : "{", report->stream);
        fputs(texts[i], report->stream);
    }
    fputc('}', report->stream);
}

int json_report_end(struct json_report *report)
{
    close_list(report);
    fputs("}\n", report->stream);
    return report->failure;
}

json_t *json_report_weight(const struct profile *profile, uint64_t weight)
{
    uint64_t unit = amount_unit_weight(profile);
    return weight % unit ? json_real((double)weight / (double)unit)
                         : json_integer((json_int_t)(weight / unit));
}

json_t *json_report_add_share(json_t *object, const char *key, const struct profile *profile,
                              uint64_t weight, uint64_t whole)
{
    return json_join(object, json_pack("{so s+f}", key, json_report_weight(profile, weight), key,
                                       "_percent", amount_percent((double)weight, (double)whole)));
}

json_t *json_report_function(const struct profile *profile, uint32_t function)
{
    return json_pack("{ss ss}", "name", profile_function_name(profile, function), "module",
                     profile_function_place(profile, function));
}

json_t *json_report_figures(const struct profile *profile, uint64_t self, uint64_t total,
                            uint64_t whole)
{
    json_t *figures = json_report_add_share(json_object(), "self", profile, self, whole);
    return json_report_add_share(figures, "total", profile, total, whole);
}

json_t *json_report_costs(const struct profile *profile, uint32_t function, uint64_t self,
                          uint64_t total, uint64_t whole)
{
    return json_join(json_report_function(profile, function),
                     json_report_figures(profile, self, total, whole));
}
