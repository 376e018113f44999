#pragma once

/* For a thread that a stopped target waits for. From Linux 6.12 on, a short time slice lets it in
 * ahead of busy threads, with no more CPU time than before. */
void priority_ask_for_short_slice(void);
