/* One flat block of code and constants. State is found at a fixed distance from it. */
#include "common/abi/agent_layout.h"

SECTIONS
{
    . = 0;
    .text : { agent_start = .; KEEP(*(.header))
              /* In the order in which a sample needs them. */
              */handler.o(.text.hot*) */sample.o(.text.hot*) */capture.o(.text.hot*) *(.text.hot*)
              agent_hot_end = .; *(.text*) *(.rodata*)
              agent_lasting = agent_start + AGENT_TEXT_BYTES;
              heap_table = agent_lasting + HEAP_TABLE_OFFSET;
              heap_state = agent_start + AGENT_STATE_OFFSET + AGENT_STATE_BYTES - AGENT_HEAP_STATE_BYTES;
              agent_state = agent_start + AGENT_STATE_OFFSET; }
    ASSERT(. <= AGENT_CODE_BYTES, "the agent has outgrown its mapping")
    .got (INFO) : { *(.got*) } /* a few words that the linker reserves; one in use has a relocation */
    .eh_frame : { *(.eh_frame*) }
    .unwanted : { *(.data*) *(.bss*) *(.plt*) *(.iplt) *(.igot*) *(.rela*) }
    ASSERT(SIZEOF(.unwanted) == 0, "the agent has a variable or a relocation")
    /DISCARD/ : { *(.note*) *(.comment) *(.dyn*) *(.hash) *(.gnu.hash) *(.interp) }
}
