#include "kbest.h"

#include <math.h>
#include <stdlib.h>

/* Keeps a product such as 0.07 * 100 from landing on the wrong side of a whole number. */
#define ROUNDING 1e-9

static int ascending(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

void sort_samples(uint64_t *samples, size_t count)
{
	qsort(samples, count, sizeof(*samples), ascending);
}

struct kbest kbest(const uint64_t *sorted, size_t count, size_t k, double tolerance)
{
	size_t first = 0;

	for (size_t i = 0; i < count; i++) {
		if (i && (double)(sorted[i] - sorted[i - 1]) >
				 (double)sorted[i - 1] * tolerance + ROUNDING)
			first = i;
		if (i - first + 1 >= k)
			return (struct kbest){ sorted[first], true };
	}
	return (struct kbest){ sorted[0], false };
}

uint64_t quantile(const uint64_t *sorted, size_t count, double fraction)
{
	double rank = ceil(fraction * (double)count - ROUNDING);

	return sorted[rank < 1 ? 0 : (size_t)rank - 1];
}
