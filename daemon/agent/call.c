/* Where a stub enters the agent. */
#include "daemon/agent/state.h"

uint64_t agent_call(const struct agent_call *call)
{
    struct agent_reply *reply = &agent_state.replies[call->stub];
    int result;
    switch (call->operation) {
    case AGENT_SETUP:
        result = session_setup(call, reply);
        break;
    case AGENT_ARM:
        result = thread_arm(call);
        break;
    case AGENT_RELEASE:
        result = thread_release(call);
        break;
    case AGENT_RETIRE:
        result = session_retire(call->session);
        break;
    default:
        result = heap_call(call, reply);
    }
    reply->result = result;
    reply->state = REPLY_RETURNED;
    return (result >= 0 ? CALL_NEW_MASK : 0) |
           (signals_would_interrupt(call) ? CALL_INTERRUPTED : 0);
}
