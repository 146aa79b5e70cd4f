#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "../../src/bench/measure/clock.h"

#define EXPECT_STEP(wanted, ...)                                                                   \
	do {                                                                                       \
		const uint64_t sorted[] = { __VA_ARGS__ };                                         \
                                                                                                   \
		assert_float_equal(clock_step(sorted, sizeof(sorted) / sizeof(sorted[0])), wanted, \
				   0.01);                                                          \
	} while (0)

static void a_fractional_step_is_read_from_clusters(void **state)
{
	EXPECT_STEP(24.5, 49, 73, 74, 98);
	EXPECT_STEP(24.5, 49, 49, 49, 73, 73, 74, 98, 98, 122, 123, 147);
	EXPECT_STEP(100, 0, 0, 0, 100, 100, 200);
}

static void a_multiple_that_never_came_up_does_not_widen_the_step(void **state)
{
	EXPECT_STEP(24.5, 49, 73, 74, 98, 196);
	EXPECT_STEP(10, 20, 40, 50, 60);
}

static void a_fine_clock_has_its_smallest_gap(void **state)
{
	EXPECT_STEP(1, 30, 31, 32, 33, 34, 90);
	EXPECT_STEP(2, 30, 32, 32, 34, 36, 90);
	EXPECT_STEP(1, 7, 7, 7);
	EXPECT_STEP(1, 7);
}

static unsigned int batch(enum clock_kind kind, double step, unsigned int shortest_ns)
{
	return clock_batch(&(struct clock_info){ .kind = kind, .step = step }, shortest_ns);
}

static void a_batch_spans_fifty_steps(void **state)
{
	assert_int_equal(batch(CLOCK_KIND_COUNTER, 0.4, 40), 1);
	assert_int_equal(batch(CLOCK_KIND_COUNTER, 10, 500), 1);
	assert_int_equal(batch(CLOCK_KIND_COUNTER, 10, 499), 4);
	assert_int_equal(batch(CLOCK_KIND_COUNTER, 10, 40), 16);
	assert_int_equal(batch(CLOCK_KIND_MONOTONIC, 4e6, 40), 1024);
}

static void counts_and_unrepeatable_operations_are_never_batched(void **state)
{
	assert_int_equal(batch(CLOCK_KIND_ICOUNT, 1000, 1), 1);
	assert_int_equal(batch(CLOCK_KIND_COUNTER, 1000, 0), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_fractional_step_is_read_from_clusters),
		cmocka_unit_test(a_multiple_that_never_came_up_does_not_widen_the_step),
		cmocka_unit_test(a_fine_clock_has_its_smallest_gap),
		cmocka_unit_test(a_batch_spans_fifty_steps),
		cmocka_unit_test(counts_and_unrepeatable_operations_are_never_batched),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
