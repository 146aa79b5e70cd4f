/*
 * A config that keeps BPF programs attached while the benchmarks run. A process of its own holds
 * them, by descriptors alone, and ends with the harness: so nothing outlives even kill -9.
 */
#ifndef KERNDRIFT_BPF_ATTACHMENT_H
#define KERNDRIFT_BPF_ATTACHMENT_H

#include "../../harness/harness.h"

/* Attach what the job asks for, if anything. Its outcome becomes `harness->attached`. */
void attachment_begin(struct harness *harness);
/* Detach, and return what was counted and what detaching took, or NULL. */
json_t *attachment_end(void);

/* Tell a benchmark how to count the firings. Returns false, having skipped it, if none can be. */
bool attachment_admits(struct measurement *benchmark);
/* The child process that holds the programs, or zero. */
pid_t attachment_holder(void);

#endif
