/* The only code that knows how time is read. */
#ifndef KERNDRIFT_CLOCK_H
#define KERNDRIFT_CLOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../system/arch.h"
#include "marker.h"

enum clock_kind {
	CLOCK_KIND_AUTO,
	CLOCK_KIND_COUNTER,   /* rdtsc or cntvct_el0 */
	CLOCK_KIND_MONOTONIC, /* clock_gettime, where the counter is unfit */
	CLOCK_KIND_ICOUNT,    /* rdtsc under QEMU's -icount: one tick is one instruction */
};

struct clock_info {
	enum clock_kind kind;
	double ticks_per_unit; /* the unit is 1 ns, or 1 instruction under icount */
	double step;	       /* the smallest difference it can show, in units */
	double overhead;       /* median of two back-to-back readings, in units */
};

uint64_t monotonic_ns(void);

/* Read the clock. `which` is MARK_START, MARK_STOP, or 0 outside a sample. */
#define clock_read(kind, which) \
	(__builtin_expect((kind) == CLOCK_KIND_MONOTONIC, 0) ? monotonic_ns() : counter_read(which))

/* Choose a clock if `kind` is AUTO, and measure it. */
struct clock_info clock_measure(enum clock_kind kind);
const char *clock_name(enum clock_kind kind);

/* The step of a clock in ticks, from sorted differences between its readings. */
double clock_step(const uint64_t *sorted, size_t count);

/*
 * How many operations of at least `shortest_ns` one sample must hold for the clock's step not to
 * matter. It does not depend on the measured duration, so both sides of a comparison agree on it.
 */
unsigned int clock_batch(const struct clock_info *clock, unsigned int shortest_ns);

#endif
