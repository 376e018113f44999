#include "daemon/service/config_page.h"

#include <string.h>

#include "common/base/manual.h"
#include "daemon/service/continuous.h"

static void write_section(FILE *out, const struct config_section *section)
{
    fprintf(out, ".SS [%s%s]\n", section->name, section->named ? " NAME" : "");
    for (const struct option_spec *key = section->keys; key->name; key++) {
        char term[128];
        const char *value = key->value ?: "yes|no";
        if (options_value_is_optional(key))
            snprintf(term, sizeof term, "`%s` = yes|no|%.*s", key->name, (int)strlen(value) - 3,
                     value + strlen("[="));
        else
            snprintf(term, sizeof term, "`%s` = %s", key->name, value);
        fputs(".TP\n", out);
        manual_prose(out, term);
        manual_prose(out, key->help ?: "");
    }
}

void config_page_write(FILE *out)
{
    manual_begin(out, "profd.conf", 5, "what the profd daemon profiles, and where the results go");
    fputs(".SH DESCRIPTION\n", out);
    manual_prose(
        out, "The file of `profd serve --config` has sections of KEY = VALUE lines. A line that\n"
             "begins with # or ; is a comment. Defaults are given in parentheses below.\n\n"
             "`profd serve --config FILE --check` checks a file. On SIGHUP the daemon reads it\n"
             "again, and keeps the former settings if it is wrong.");
    fputs(".SH SECTIONS\n", out);
    struct known_sections known = continuous_sections();
    for (const struct config_section **section = known.items; *section; section++)
        write_section(out, *section);
    fputs(".SH SEE ALSO\n.BR profd\\-serve (1),\n.BR profctl (1)\n", out);
}
