#pragma once

enum {
    REGISTER_FP = 6,
    REGISTER_SP = 7,
    REGISTER_PC = 16,
    REGISTER_RETURN = REGISTER_PC, /* the column in which unwind data has the return address */
    REGISTER_COUNT = 17,
};

/* Bytes below sp that a function may use without moving it. */
#define RED_ZONE_BYTES 128
