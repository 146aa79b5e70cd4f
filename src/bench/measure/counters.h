/* Performance counters per operation, for what a time alone cannot explain. */
#ifndef KERNDRIFT_COUNTERS_H
#define KERNDRIFT_COUNTERS_H

#include "../bench.h"

enum { COUNTER_COUNT = 10 };

struct counter_results {
	bool measured[COUNTER_COUNT];
	double per_operation[COUNTER_COUNT];
	int refusal; /* the errno for the first counter that could not be opened, or 0 */
	bool idle;   /* one was opened, and then did not count */
};

const char *counter_name(int index);

/*
 * Take `count` more samples for each counter, after the timed ones, so that counting disturbs no
 * timing and no counter has to share the hardware with another. `pmu_type` is that of the
 * CPU that the caller is pinned to, or 0 for the default one.
 */
void measure_counters(const struct benchmark *benchmark, struct run *run, unsigned int count,
		      uint32_t pmu_type, struct counter_results *results);

#endif
