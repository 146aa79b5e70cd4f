/* What instructions and helpers cost on one kernel, as `kerndrift bpf helpers` measured it. */
#ifndef KERNDRIFT_ESTIMATE_PRICES_H
#define KERNDRIFT_ESTIMATE_PRICES_H

#include <jansson.h>

#include "code.h"

struct cost {
	double best, worst;
};

enum kind {
	KIND_ENTRY,
	KIND_CALL,
	KIND_ALU,
	KIND_SLOW_ALU,
	KIND_DIVIDE,
	KIND_LOAD,
	KIND_CONTEXT,
	KIND_KERNEL_LOAD,
	KIND_STORE,
	KIND_ATOMIC,
	KIND_JUMP,
	KIND_PACKET,
	KIND_COUNT
};

/* Between these, the numbers of the registers that hold arguments. */
enum size_from { SIZE_NONE, SIZE_KEY = 6, SIZE_VALUE, SIZE_KEY_AND_VALUE };

struct price {
	struct cost cost;
	int helper;
	int map_type; /* or -1 for any */
	bool per_iteration;
	int size_from;
	const char *scene; /* such as a miss */
	/* With the sizes next to it in that scene; -1 where there is none. */
	int64_t size, smaller, larger;
};

struct prices {
	struct cost kinds[KIND_COUNT];
	bool has[KIND_COUNT];
	struct price *rows; /* in the order of their helpers */
	size_t row_count;
};

/* Returns false if the JSON has another shape. `rows` is to be freed, and points into `source`. */
bool read_prices(struct prices *prices, json_t *source, bool contended);

const char *kind_name(enum kind kind);
/* Without `bpf_`. NULL for one that is newer than this build. */
const char *helper_name(int helper);

struct value;

/*
 * Price a call with these registers. Returns NULL, or why its worst case is unknown, as what
 * follows the helper's name in a sentence.
 */
const char *price_call(const struct prices *prices, const struct code *code, int helper,
		       bool per_iteration, const struct value *registers, struct cost *cost);

#endif
