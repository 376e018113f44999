/* Serves profiles and profd's own health over HTTP, as the [http] section says. The workers must
 * have ended before it is destroyed. */
#pragma once

#include "daemon/service/consumer.h"

extern const struct consumer http_consumer;
