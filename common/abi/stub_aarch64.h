#define AGENT_STUB_FRAME_BYTES 0xe00 /* a signal frame, on top of the call's stack */
