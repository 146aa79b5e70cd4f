/* The kernel's events, brought into the trace that this process has opened. */
#ifndef KERNDRIFT_BPF_FOLLOW_KERNEL_H
#define KERNDRIFT_BPF_FOLLOW_KERNEL_H

#include <jansson.h>

struct follow_options {
	json_t *subsystems; /* their names */
	size_t events;	    /* that its buffer holds, for all CPUs */
	unsigned int flush_ms, flush_percent;
};

/* Adds to `notes` whatever cannot be recorded, and why. It never fails. */
void follow_kernel(const struct follow_options *options, json_t *notes);
void stop_following(void);

/* Write a JSON object into the trace, and release it. */
void emit_facts(json_t *facts);

#endif
