#pragma once

enum {
    REGISTER_FP = 29,
    REGISTER_RETURN = 30, /* the link register */
    REGISTER_SP = 31,
    REGISTER_PC = 32,
    REGISTER_COUNT = 33,
};

/* Bytes below sp that a function may use without moving it. The ABI has none, but Go keeps its
 * caller's frame pointer there. */
#define RED_ZONE_BYTES 16
