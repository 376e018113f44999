/* What a history holds, for `profctl list`. */
#pragma once

#include "cli/history.h"

/* A map with the directory, and for each service its stretches of time without a gap. */
int history_list(const struct history *history, const char *service, json_t **list,
                 struct error *error);
void history_list_print(const json_t *list);
