#include "daemon/service/consumer.h"

const struct consumer *const consumers[] = {
    NULL,
};
