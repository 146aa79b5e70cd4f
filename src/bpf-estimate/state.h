/* What is known at one place in a function, over all the paths that lead there. */
#ifndef KERNDRIFT_ESTIMATE_STATE_H
#define KERNDRIFT_ESTIMATE_STATE_H

#include "prices.h"
#include "value.h"

enum { CELL_BYTES = 4, CELLS = STACK_BYTES / CELL_BYTES };

/* A piece of a path: instructions of one source line, or one call. */
struct step {
	struct step *before;
	struct summary *callee;
	double cost;
	uint32_t op;
	uint32_t rounds; /* of the callee */
};

struct state {
	struct state *next_free;
	struct cost cost;
	struct step *path;  /* the last step of the worst one */
	bool open;	    /* that path has a part of unknown cost */
	unsigned int depth; /* how many cells are in use */
	struct value registers[MAX_BPF_REG];
	struct value cells[CELLS]; /* from the frame's top down */
};

void copy_state(struct state *to, const struct state *from);
/* Let `into` stand for the paths of both. */
void merge_state(struct state *into, const struct state *other, bool widening);
/* Without `ids`, only bounds are compared. */
bool same_state(const struct state *one, const struct state *other, bool ids);

/* Set a register to a narrower value, and with it every copy of that number. */
void narrow_register(struct state *state, unsigned int number, struct value value);

struct value load_through(const struct state *state, struct value pointer, int offset,
			  unsigned int bytes);
void store_through(struct state *state, struct value pointer, int offset, unsigned int bytes,
		   struct value value);
/* Forget what lies in the frame from offset `low` up to `high`. */
void forget_stack(struct state *state, int64_t low, int64_t high);

#endif
