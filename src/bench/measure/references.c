#include "references.h"

#include <math.h>
#include <sched.h>
#include <stdint.h>
#include <sys/mman.h>

#include "clock.h"

enum { LINE = 64, IN_CACHE = 256 << 10, IN_MEMORY = 64 << 20, ATTEMPTS = 5 };

#define KEEP(value) __asm__ volatile("" : "+r"(value))

struct line {
	_Alignas(LINE) const struct line *next;
};

static const struct line *in_cache, *in_memory;

/* Each step waits for the one before, so this follows the CPU's frequency alone. */
static void multiply(unsigned int steps)
{
	uint64_t value = 3;

	while (steps--) {
		value *= value;
		KEEP(value);
	}
}

/* Nothing waits, so this also feels another thread on the same core. */
static void add(unsigned int steps)
{
	uint64_t a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, step = 7;

	while (steps--) {
		a += step, b ^= step, c -= step, d += step, e ^= step, f -= step;
		__asm__ volatile(""
				 : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f),
				   "+r"(step));
	}
}

static const struct line *follow(const struct line *at, unsigned int steps)
{
	while (steps--)
		at = at->next;
	return at;
}

static void read_cache(unsigned int steps)
{
	in_cache = follow(in_cache, steps);
}

static void read_memory(unsigned int steps)
{
	in_memory = follow(in_memory, steps);
}

static const struct {
	const char *name;
	void (*loop)(unsigned int steps);
	unsigned int steps;
} loops[REFERENCE_COUNT] = {
	{ "frequency", multiply, 10000 },
	{ "arithmetic", add, 10000 },
	{ "cache", read_cache, IN_CACHE / LINE },
	{ "memory", read_memory, 200 },
};

const char *reference_name(int which)
{
	return loops[which].name;
}

/* One ring through all lines, in an order that no prefetcher guesses. */
static const struct line *make_ring(size_t bytes)
{
	struct line *lines =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	size_t count = bytes / LINE;

	if (lines == MAP_FAILED)
		return NULL;
	/* Whether a kernel gives huge pages must not show here, nor this memory in a fork. */
	madvise(lines, bytes, MADV_NOHUGEPAGE);
	madvise(lines, bytes, MADV_DONTFORK);
	/* Modulo a power of two, such a generator visits every number. */
	for (size_t i = 0; i < count; i++)
		lines[i].next = &lines[(i * 1664525 + 1013904223) % count];
	return lines;
}

static double nanoseconds_a_step(int which)
{
	uint64_t least = UINT64_MAX;

	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		uint64_t start = monotonic_ns(), took;

		loops[which].loop(loops[which].steps);
		took = monotonic_ns() - start;
		least = took < least ? took : least;
	}
	return (double)(least ? least : 1) / loops[which].steps;
}

void references_add(struct references *sums, int cpu)
{
	cpu_set_t allowed, only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	if (sched_getaffinity(0, sizeof(allowed), &allowed) ||
	    sched_setaffinity(0, sizeof(only), &only))
		return;
	in_cache = in_cache ? in_cache : make_ring(IN_CACHE);
	in_memory = in_memory ? in_memory : make_ring(IN_MEMORY);
	if (in_cache && in_memory) {
		for (int which = 0; which < REFERENCE_COUNT; which++)
			sums->logs[which] += log(nanoseconds_a_step(which));
		sums->taken++;
	}
	sched_setaffinity(0, sizeof(allowed), &allowed);
}
