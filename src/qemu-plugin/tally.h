/* The tree of call paths, and what each sample spent in them. */
#ifndef KERNDRIFT_TALLY_H
#define KERNDRIFT_TALLY_H

#include <stdio.h>

#include "events.h"
#include "symbols.h"

struct spent {
	uint64_t instructions, calls, events[EVENT_COUNT];
};

struct node {
	const struct symbol *symbol;
	struct node *parent, *first_child, *sibling;
	/* Its place in the list of the sample of this number; meaningless for any other. */
	uint64_t sample;
	size_t place;
};

struct tally {
	bool sampling;
	uint64_t number; /* of the current or last sample, from 1 */
	/* Instructions of interrupts, and executions of a rep beyond its first. */
	uint64_t apart, repeats;
	uint64_t interrupts;
	uint64_t metrics[METRIC_COUNT];
	uint64_t foreign; /* instructions of other programs than kerndrift-bench, in userspace */
};

extern struct tally tally;
extern struct node root;

struct node *child_of(struct node *parent, const struct symbol *symbol);
/* What the current sample has spent in `node` itself. Valid until the next call. */
struct spent *spent_in(struct node *node);

void tally_forget_samples(void);
void tally_add_letter(uint32_t letter);
/* Keep the samples from now on, under this number. */
void tally_number_samples(uint32_t number);
void tally_start_sample(void);
void tally_stop_sample(void);
/* One line of JSON: the name, every sample's number and totals, and the tree of a typical one. */
void tally_write(FILE *out);

#endif
