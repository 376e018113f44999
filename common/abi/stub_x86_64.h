#define AGENT_STUB_FRAME_BYTES 0 /* a stub has all that it needs beside its code */
