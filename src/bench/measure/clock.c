#include "clock.h"

#include <string.h>
#include <time.h>

#include "../system/sysfile.h"
#include "kbest.h"

enum {
	READINGS = 4096,
	CALIBRATION_NS = 20000000,
	/* A stepped clock lands on either neighbour of a fractional multiple: 73 or 74. */
	CLUSTER_GAP = 2,
	STEPS_PER_SAMPLE = 50,
	MAX_BATCH = 1024,
};

uint64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_RAW, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

const char *clock_name(enum clock_kind kind)
{
	if (kind == CLOCK_KIND_ICOUNT)
		return "icount";
	return kind == CLOCK_KIND_MONOTONIC ? "clock_gettime" : COUNTER_NAME;
}

static bool counter_is_fit(void)
{
#ifdef COUNTER_FLAG
	char text[8192];

	if (!sysfile_field("/proc/cpuinfo", "flags", text, sizeof(text)) ||
	    !has_word(text, COUNTER_FLAG))
		return false;
	/* The kernel withdraws the TSC from this list once it has seen it misbehave. */
	return !sysfile_read(CLOCKSOURCE_DIR "available_clocksource", text, sizeof(text)) ||
	       has_word(text, COUNTER_SOURCE);
#else
	return true;
#endif
}

/* Read both clocks at one moment: the tightest of a few tries was not interrupted. */
static void read_both(uint64_t *ticks, uint64_t *ns)
{
	uint64_t tightest = UINT64_MAX;

	for (int i = 0; i < 16; i++) {
		uint64_t before = counter_read(0);
		uint64_t now = monotonic_ns();
		uint64_t width = counter_read(0) - before;

		if (width < tightest) {
			tightest = width;
			*ticks = before + width / 2;
			*ns = now;
		}
	}
}

static double counter_rate(void)
{
	uint64_t ticks[2] = { 0 }, ns[2] = { 0 };

	read_both(&ticks[0], &ns[0]);
	do
		read_both(&ticks[1], &ns[1]);
	while (ns[1] - ns[0] < CALIBRATION_NS);
	return (double)(ticks[1] - ticks[0]) / (double)(ns[1] - ns[0]);
}

double clock_step(const uint64_t *sorted, size_t count)
{
	uint64_t finest = UINT64_MAX, closest = UINT64_MAX, cluster = sorted[0];
	uint64_t span = 0, steps = 0;
	bool narrow = true;

	for (size_t i = 1; i < count; i++) {
		uint64_t gap = sorted[i] - sorted[i - 1];

		if (gap && gap < finest)
			finest = gap;
		if (gap <= CLUSTER_GAP) {
			narrow &= sorted[i] - cluster <= CLUSTER_GAP;
			continue;
		}
		/* Average only over neighbouring multiples: some may never have come up. */
		gap = sorted[i] - cluster;
		cluster = sorted[i];
		if (gap * 3 / 2 < closest)
			span = steps = 0;
		closest = gap < closest ? gap : closest;
		if (gap <= closest * 3 / 2) {
			span += gap;
			steps++;
		}
	}
	if (narrow && steps)
		return (double)span / (double)steps;
	return finest == UINT64_MAX ? 1 : (double)finest;
}

/* Sorted differences across a spin of up to `spin` turns. */
static void read_differences(enum clock_kind kind, uint64_t *out, size_t count, size_t spin)
{
	for (size_t i = 0; i < count; i++) {
		size_t turns = spin ? i % spin : 0;
		uint64_t start = clock_read(kind, 0);

		while (turns--)
			__asm__ volatile("");
		out[i] = clock_read(kind, 0) - start;
	}
	sort_samples(out, count);
}

struct clock_info clock_measure(enum clock_kind kind)
{
	static uint64_t differences[READINGS];
	struct clock_info clock = { .kind = kind, .ticks_per_unit = 1, .step = 1 };
	size_t count = kind == CLOCK_KIND_ICOUNT ? 16 : READINGS;

	if (kind == CLOCK_KIND_AUTO)
		clock.kind = counter_is_fit() ? CLOCK_KIND_COUNTER : CLOCK_KIND_MONOTONIC;
	if (clock.kind == CLOCK_KIND_COUNTER)
		clock.ticks_per_unit = counter_rate();

	read_differences(clock.kind, differences, count, 0);
	clock.overhead = (double)quantile(differences, count, 0.5) / clock.ticks_per_unit;
	if (kind != CLOCK_KIND_ICOUNT) {
		read_differences(clock.kind, differences, count, 512);
		/* The slowest readings were interrupted, and their gaps say nothing. */
		clock.step = clock_step(differences, count * 3 / 4) / clock.ticks_per_unit;
	}
	return clock;
}

unsigned int clock_batch(const struct clock_info *clock, unsigned int shortest_ns)
{
	unsigned int batch = 1;

	if (!shortest_ns || clock->kind == CLOCK_KIND_ICOUNT)
		return 1;
	/* Powers of four, so that noise in the measured step seldom changes the answer. */
	while (batch < MAX_BATCH && (double)batch * shortest_ns < clock->step * STEPS_PER_SAMPLE)
		batch *= 4;
	return batch;
}
