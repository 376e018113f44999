#pragma once

/* From this release on, every kernel has KERNEL_TASK_WORK. */
#define KERNEL_TASK_WORK_SINCE KERNEL_RELEASE(5, 16, 0)
