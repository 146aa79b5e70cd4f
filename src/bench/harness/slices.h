/*
 * A benchmark's samples can be taken in slices: each in a new process, with the other benchmarks
 * between. That averages over address-space layouts and over the machine's moods.
 */
#ifndef KERNDRIFT_SLICES_H
#define KERNDRIFT_SLICES_H

#include "harness.h"

/* How many slices the job gives this task. */
unsigned int slices_of(const struct job *job, const struct task *task);

/*
 * Run one more slice, and return it joined to those `before`, which may be NULL. The first slice
 * that is not ok decides the status. Release the result with free().
 */
struct measurement *run_slice(const struct harness *harness, const struct task *task,
			      struct measurement *before);

#endif
