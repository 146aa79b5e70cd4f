/* The tree of call paths, and what the samples spent in them. */
#ifndef KERNDRIFT_TALLY_H
#define KERNDRIFT_TALLY_H

#include <stdio.h>

#include "events.h"
#include "symbols.h"

/* Over all samples. Deferred work adds only the operation's share, so there are fractions. */
struct spent {
	double instructions, calls, waited, waits, events[EVENT_COUNT], simulated[SIMULATED_COUNT];
};

struct node {
	const struct symbol *symbol;
	struct node *parent, *first_child, *sibling;
	struct spent spent; /* without its callees */
	long place;	    /* in the output, from 1; or 0 */
};

/* What happened during one sample. */
struct tally {
	bool sampling;
	uint64_t number; /* of the current or last sample, from 1 */
	/* Instructions of interrupts and kernel threads, and executions of a rep beyond its first.
	 */
	uint64_t apart, repeats;
	uint64_t interrupts;
	uint64_t metrics[METRIC_COUNT];
	uint64_t foreign; /* instructions of other programs than kerndrift-bench, in userspace */
};

extern struct tally tally;
extern struct node root, *deferred_root;

struct node *child_of(struct node *parent, const struct symbol *symbol);

/* This frees every node. */
void tally_forget_samples(void);
void tally_add_letter(uint32_t letter);
/* Keep the samples from now on, under this number. */
void tally_number_samples(uint32_t number);
void tally_start_sample(void);
void tally_stop_sample(void);
/* Take all that has been spent so far off the next sample, which then is the only one. */
void tally_subtract(void);
/* For what has no place in the tree. `own` says that it is part of the current sample. */
void tally_add(enum metric metric, uint64_t amount, double share, bool own);
/* One line of JSON: the name, every sample's number and totals, and the tree of the mean one. */
void tally_write(FILE *out);

#endif
