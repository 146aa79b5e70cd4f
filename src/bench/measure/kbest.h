/* Statistics over the samples of one benchmark. */
#ifndef KERNDRIFT_KBEST_H
#define KERNDRIFT_KBEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct kbest {
	uint64_t value;
	bool converged;
};

void sort_samples(uint64_t *samples, size_t count);

/*
 * The lowest of the first `k` consecutive values of `sorted` in which no value exceeds the one
 * before it by more than `tolerance` (0.05 is 5%). With no such series, the minimum, marked as
 * not converged. `count` and `k` are at least 1.
 */
struct kbest kbest(const uint64_t *sorted, size_t count, size_t k, double tolerance);

/* The nearest-rank quantile: always a value that was measured. */
uint64_t quantile(const uint64_t *sorted, size_t count, double fraction);

#endif
