/* Which lines move, between which functions. */
#ifndef KERNDRIFT_SHARING_H
#define KERNDRIFT_SHARING_H

#include "slabs.h"
#include "tally.h"

#define FRAMES 3

/* The address of the kernel's pointer to its first node's struct pglist_data, or 0. */
extern uint64_t node_data;

struct access {
	uint64_t address, physical;
	unsigned int bytes;
	bool writes;
	const struct node *node;
	double share;
};

struct site {
	struct {
		/* The line's address; or, with a cache, its offset in its slab; or 0 if unknown. */
		uint64_t place;
		const struct slab_cache *cache;
		/* The function that fetches it and its callers, then the same for the writer. */
		const struct symbol *functions[2 * FRAMES];
	} key;
	double transfers, true_transfers;
	/* Masks of the line's bytes: what others had changed, what was then used, and the overlap.
	 */
	uint64_t written, used, both;
	struct site *next;
};

struct site *sharing_site(const struct access *access, const struct node *writer);
void sharing_forget(void);
/* Take the transfers so far off those that follow. */
void sharing_negate(void);
/* As members of a JSON object, for the mean sample. */
void sharing_write(FILE *out, size_t samples);

#endif
