/* Folded stacks: lines of `root;child;leaf COUNT`. */
#pragma once

#define FOLDED_KERNEL_SUFFIX "_[k]"
