#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "../../src/bench/measure/kbest.h"

#define EXPECT_KBEST(wanted, settled, k, tolerance, ...)             \
	do {                                                         \
		uint64_t samples[] = { __VA_ARGS__ };                \
		size_t count = sizeof(samples) / sizeof(samples[0]); \
		struct kbest best;                                   \
                                                                     \
		sort_samples(samples, count);                        \
		best = kbest(samples, count, k, tolerance);          \
		assert_int_equal(best.value, wanted);                \
		assert_int_equal(best.converged, settled);           \
	} while (0)

static void close_samples_give_the_lowest(void **state)
{
	EXPECT_KBEST(100, true, 5, 0.05, 104, 900, 100, 102, 101, 103);
}

static void lucky_samples_are_passed_over(void **state)
{
	EXPECT_KBEST(100, true, 5, 0.05, 50, 100, 101, 102, 103, 104);
	EXPECT_KBEST(100, true, 5, 0.05, 50, 50, 51, 51, 100, 100, 100, 100, 100);
}

static void tolerance_is_between_neighbours(void **state)
{
	EXPECT_KBEST(100, true, 5, 0.05, 100, 105, 110, 115, 120);
}

static void tolerance_includes_its_bound(void **state)
{
	EXPECT_KBEST(100, true, 2, 0.05, 100, 105, 200, 200);
	EXPECT_KBEST(200, true, 2, 0.05, 100, 106, 200, 200);
	/* As doubles, 0.29 * 100 is just under 29. */
	EXPECT_KBEST(100, true, 2, 0.29, 100, 129, 200, 200);
	EXPECT_KBEST(8, true, 2, 0, 7, 8, 8);
}

static void unsettled_samples_give_the_minimum(void **state)
{
	EXPECT_KBEST(10, false, 3, 0.05, 80, 40, 41, 20, 10);
	EXPECT_KBEST(7, false, 5, 0.05, 7, 7, 7, 7);
}

static void extremes_do_not_overflow(void **state)
{
	EXPECT_KBEST(3, true, 1, 0.05, UINT64_MAX, 1ULL << 32, 3);
	EXPECT_KBEST(0, true, 2, 0.05, 0, 1, 0);
	EXPECT_KBEST(UINT64_MAX - 1, true, 2, 0.05, UINT64_MAX, 1, UINT64_MAX - 1);
}

static void quantiles_are_nearest_rank(void **state)
{
	uint64_t ranks[100];

	for (size_t i = 0; i < 100; i++)
		ranks[i] = i + 1;
	for (int percent = 1; percent <= 100; percent++)
		assert_int_equal(quantile(ranks, 100, percent / 100.0), percent);
	assert_int_equal(quantile(ranks, 100, 0), 1);
	assert_int_equal(quantile(ranks, 1, 0.99), 1);
	assert_int_equal(quantile(ranks, 4, 0.5), 2);
	assert_int_equal(quantile(ranks, 5, 0.5), 3);
}

/* The definition, window by window and in whole numbers. */
static struct kbest naive(const uint64_t *sorted, size_t count, size_t k, uint64_t percent)
{
	for (size_t first = 0; first + k <= count; first++) {
		bool close = true;

		for (size_t i = first + 1; i < first + k; i++)
			close &= sorted[i] * 100 <= sorted[i - 1] * (100 + percent);
		if (close)
			return (struct kbest){ sorted[first], true };
	}
	return (struct kbest){ sorted[0], false };
}

static void agrees_with_the_definition(void **state)
{
	unsigned short seed[3] = { 1, 2, 3 };
	int unsettled = 0, above_minimum = 0;

	for (int round = 0; round < 20000; round++) {
		size_t count = 1 + nrand48(seed) % 40, k = 1 + nrand48(seed) % 8;
		uint64_t percent = nrand48(seed) % 30, range = 2UL << nrand48(seed) % 14;
		uint64_t samples[40];
		struct kbest got, wanted;

		for (size_t i = 0; i < count; i++)
			samples[i] = nrand48(seed) % range;
		sort_samples(samples, count);
		got = kbest(samples, count, k, (double)percent / 100);
		wanted = naive(samples, count, k, percent);
		assert_int_equal(got.value, wanted.value);
		assert_int_equal(got.converged, wanted.converged);
		unsettled += !got.converged;
		above_minimum += got.value > samples[0];
	}
	assert_true(unsettled > 1000 && above_minimum > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(close_samples_give_the_lowest),
		cmocka_unit_test(lucky_samples_are_passed_over),
		cmocka_unit_test(tolerance_is_between_neighbours),
		cmocka_unit_test(tolerance_includes_its_bound),
		cmocka_unit_test(unsettled_samples_give_the_minimum),
		cmocka_unit_test(extremes_do_not_overflow),
		cmocka_unit_test(quantiles_are_nearest_rank),
		cmocka_unit_test(agrees_with_the_definition),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
