/* The manual page of the config file, made from the tables of its sections. */
#pragma once

#include <stdio.h>

void config_page_write(FILE *out);
