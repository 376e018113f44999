/* The layouts of profd.h, without the code that runs in a program. */
#pragma once

#define PROFD_ABI_LAYOUT_ONLY
#include "include/profd.h"
