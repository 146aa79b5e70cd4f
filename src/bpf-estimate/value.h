/* What is known of a register: bounds that hold on every path to here. */
#ifndef KERNDRIFT_ESTIMATE_VALUE_H
#define KERNDRIFT_ESTIMATE_VALUE_H

#include "code.h"

enum sort {
	NUMBER,	     /* or a pointer of which nothing is known, but that it is not into the stack */
	STACK,	     /* the bounds are offsets from this frame's top */
	MAYBE_STACK, /* anything; if it points into this frame, then not below `low` */
	CONTEXT,
	MEMORY,	  /* the bounds are offsets from the base that `id` names. It may be NULL */
	MAP,	  /* the bounds are numbers of maps */
	CALLBACK, /* the bounds are numbers of functions */
};

struct value {
	int64_t low, high;
	int32_t low32, high32; /* of a number's lower half, read as signed */
	/*
	 * Numbers with one id are equal, and pointers have one base. For maps it has a bit for each
	 * that is possible. Zero says nothing.
	 */
	uint32_t id;
	uint8_t sort;
	uint8_t bytes; /* in the stack: how many were stored */
};

enum { STACK_BYTES = 512 };

struct value ranged(enum sort sort, int64_t low, int64_t high);
#define EXACTLY(number) ranged(NUMBER, number, number)
#define ANYTHING ranged(NUMBER, INT64_MIN, INT64_MAX)

static inline bool reaches_stack(const struct value *value)
{
	return value->sort == STACK || value->sort == MAYBE_STACK;
}

static inline bool may_be_map(const struct value *maps, int64_t number)
{
	return !maps->id || maps->id & 1U << number % 32;
}

/* The lowest `bits` of it, as a load or a 32-bit instruction sees them. */
struct value zero_extended(struct value value, unsigned int bits);
struct value sign_extended(struct value value, unsigned int bits);

/* The result of an arithmetic instruction. */
struct value computed(const struct bpf_insn *insn, struct value left, struct value right);
/* Narrow both to where a jump is `taken`, or is not. Returns false if that cannot be. */
bool may_hold(const struct bpf_insn *insn, bool taken, struct value *left, struct value *right);

struct value either(struct value one, struct value other);
/* As either(), but giving up any bound that moved, so that repeating it comes to an end. */
struct value widened(struct value before, struct value after);
bool same_bounds(const struct value *one, const struct value *other);

#endif
