/* The file of `profd serve --config`: sections of `key = value` lines. The keys of a section are an
 * option table, so they are spelled and checked as on the command line. */
#pragma once

#include <stdio.h>

#include "common/base/array.h"
#include "common/base/options.h"

struct config_section {
    const char *name;
    bool named; /* written [name NAME], and may come once for each NAME */
    /* A key without a `value` is a bool, written yes or no. Texts live as long as the config. */
    const struct option_spec *keys;
    size_t settings_bytes; /* zeroed but for the keys given */
    /* Called when the section is complete, to fill in defaults and to refuse what does not go
     * together. It changes nothing outside `settings`. May be NULL. */
    int (*finish)(void *settings, struct error *error);
};

/* One section of a file. */
struct config_block {
    const struct config_section *section;
    const char *name; /* NULL unless the section is named */
    void *settings;
    unsigned line;
};

/* Zeroed when empty. */
struct config {
    ARRAY(struct config_block) blocks;
    ARRAY(char *) texts;
};

/* Each accepts the NULL-terminated `sections`. A failure names the file and the line. */
int config_parse(struct config *config, const struct config_section *const *sections, FILE *stream,
                 const char *name, struct error *error);
int config_load(struct config *config, const struct config_section *const *sections,
                const char *path, struct error *error);
void config_deinit(struct config *config);

/* The settings of a section that is not named, or NULL if the file lacks it. */
const void *config_find(const struct config *config, const struct config_section *section);

option_parser config_parse_path;   /* a const char * that begins with a slash */
option_parser config_parse_switch; /* bool: yes or no */
