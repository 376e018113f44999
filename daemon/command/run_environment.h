/* What `profd run` adds to its command's environment, so that profd.h and the ITT API are recorded
 * from their first call. */
#pragma once

#include "daemon/markers/hall.h"

/* Changes this process's environment; call it before any thread is started. Returns the hall that
 * the command is born with, or NULL if its calls have to wait until profd finds it. */
struct hall *run_environment_prepare(void);
