/* profd's commands. Each is defined in the file of its name. */
#pragma once

#include "common/base/command.h"

extern const struct command attach_command, run_command, serve_command, doctor_command;
