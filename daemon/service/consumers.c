#include "daemon/http/http.h"
#include "daemon/push/push.h"

const struct consumer *const consumers[] = {&http_consumer, &push_consumer, NULL};

void *consumer_self(const struct consumer_host *host, const struct consumer *consumer)
{
    for (size_t i = 0; consumers[i]; i++)
        if (consumers[i] == consumer)
            return host->selves[i];
    return NULL;
}
