#include "sampling.h"

#include "kbest.h"

unsigned int take_samples(struct run *run, struct sampling how)
{
	for (unsigned int i = 0; i < how.count; i++) {
		if (how.before)
			how.before(run, i);
		run->stop = 0;
		how.sample(run);
		if (!run->stop)
			fail("a sample timed nothing; put the operation under TIMED(run)");
		if (run->stop < run->start)
			fail("the clock ran backwards; try --clock clock_gettime");
		if (how.ticks)
			how.ticks[i] = run->stop - run->start;
		if (how.counts)
			how.counts[i] = run->counted;
		if (how.after)
			how.after(run, i);
		if (how.enough && how.enough(run, i + 1))
			return i + 1;
	}
	return how.count;
}

void count_samples(struct run *run, void (*sample)(struct run *), uint64_t *counts,
		   unsigned int count)
{
	take_samples(run, (struct sampling){ .sample = sample, .count = count, .counts = counts });
	sort_samples(counts, count);
}

void empty_sample(struct run *run)
{
	sample_start(run);
	run->stop = sample_stop(run);
}

/* Not inlined, so that its markers are in other blocks than MARK_READY and MARK_START. */
static __attribute__((noinline)) void send_bits(unsigned int value)
{
	for (int bit = value ? 31 - __builtin_clz(value) : -1; bit >= 0; bit--) {
		if (value >> bit & 1)
			MARK(MARK_ONE);
		else
			MARK(MARK_ZERO);
	}
}

void name_samples(const struct run *run, const char *name)
{
	for (; run->clock == CLOCK_KIND_ICOUNT && *name; name++) {
		send_bits((unsigned char)*name);
		MARK(MARK_LETTER);
	}
}

void number_sample(const struct run *run, unsigned int number)
{
	if (run->clock == CLOCK_KIND_ICOUNT) {
		send_bits(number);
		MARK(MARK_NUMBER);
	}
}
