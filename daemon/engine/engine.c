#include "daemon/engine/engine.h"

#include <errno.h>

#include "daemon/engine/signal/signal_engine.h"

int engine_create(const struct engine_context *context, struct engine **engine, struct error *error)
{
    if (context->sampling.engine == ENGINE_BPF)
        return error_set(error, -ENOTSUP, "this build has no BPF engine; use --engine signal");
    return signal_engine_create(context, engine, error);
}
