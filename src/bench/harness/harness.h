/* Runs each benchmark in a process of its own, under a time-out, and cleans up after it. */
#ifndef KERNDRIFT_HARNESS_H
#define KERNDRIFT_HARNESS_H

#include <signal.h>

#include "../system/cpus.h"
#include "child.h"
#include "job.h"

struct harness {
	const struct job *job;
	struct clock_info clock;
	const char *dir;
	int dir_fd;
	struct cpu_choice cpus;
	json_t *knobs;
	json_t *attached; /* the outcome of attaching BPF programs, if the job has any */
	sigset_t waited, original_mask;
};

/* Choose the CPUs, the scratch folder and the clock, and set the knobs. Dies on bad input. */
struct harness harness_prepare(const struct job *job);

/* The returned measurement has a final status. An interrupt cleans up and ends the program. */
struct measurement *harness_run(const struct harness *harness, const struct task *task);
void measurement_release(struct measurement *finished);

#endif
