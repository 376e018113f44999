/* Manual pages, made from the same tables as the help. */
#pragma once

#include "common/base/command.h"

/* One a line, as their files are called: "profd.1", "profd-attach.1". */
void manual_list_pages(FILE *out, const struct program *program);
/* `page` may lack the section. */
int manual_write(FILE *out, const struct program *program, const char *page, struct error *error);

/* For pages of one's own. The date is $SOURCE_DATE_EPOCH, or else today. */
void manual_begin(FILE *out, const char *name, int section, const char *summary);
/* Prose, in which `this` is bold and an empty line ends a paragraph. */
void manual_prose(FILE *out, const char *text);
