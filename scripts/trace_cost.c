/* For trace_figures.py: the cost of an event or, given numbers of events, the memory after each. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../src/trace/arch.h"

enum { STEPS = 1000, ROUNDS = 5000, CHAIN = 20, KINDS = 6, OFF = 1, ON = 2 };

static int discard(const void *bytes, size_t size)
{
	return 0;
}

#ifdef __x86_64__
#define FENCE "lfence"
/* Of two registers: some processors add a constant without spending a cycle. */
#define ADD "add %0, %0"
#else
#define FENCE "isb"
#define ADD "add %0, %0, %0"
#endif

static inline uint64_t fenced(void)
{
	uint64_t now;

	__asm__ volatile(FENCE ::: "memory");
	now = kdt_now();
	__asm__ volatile(FENCE ::: "memory");
	return now;
}

#define TIMED(name, step)                                                 \
	static __attribute__((noinline, aligned(64))) uint64_t name(void) \
	{                                                                 \
		uint64_t start = fenced(), value = start;                 \
                                                                          \
		for (uint32_t i = 0; i < STEPS; i++)                      \
			step;                                             \
		return (void)value, fenced() - start;                     \
	}

TIMED(chain, __asm__ volatile(".rept %c1\n" ADD "\n.endr" : "+r"(value) : "i"(CHAIN)))
	TIMED(reading, __asm__ volatile("" : : "r"(kdt_now())))
		TIMED(recording, kdt_event(ON, 0, i))
			TIMED(disabled, kdt_event(OFF, 0, i))
/* In a row, one event's work hides behind the next one's clock. Fences take that away. */
#define ALONE(step)                                   \
	do {                                          \
		step;                                 \
		__asm__ volatile(FENCE ::: "memory"); \
	} while (0)
				TIMED(reading_alone, ALONE(__asm__ volatile("" : : "r"(kdt_now()))))
					TIMED(recording_alone, ALONE(kdt_event(ON, 0, i)))

						/* Core cycles for each step, with the loop around
						 * it. The kinds take turns, to share any drift. */
						static void print_cost(void)
						{
							uint64_t (*const kinds[KINDS])(void) = {
								chain,	       reading,
								recording,     disabled,
								reading_alone, recording_alone
							};
							uint64_t best[KINDS];
							cpu_set_t only;

							CPU_ZERO(&only);
							CPU_SET(sched_getcpu(), &only);
							sched_setaffinity(0, sizeof(only), &only);
							kdt_enable(OFF, 0);
							memset(best, 0xff, sizeof(best));
							for (int round = 0; round < ROUNDS;
							     round++) {
								for (int i = 0; i < KINDS; i++) {
									uint64_t ticks = kinds[i]();

									best[i] = ticks < best[i]
											  ? ticks
											  : best[i];
								}
								/* So no ring is ever full, and
								 * every event is really stored. */
								if (kdt_flush())
									exit(1);
							}
							for (int i = 1; i < KINDS; i++)
								printf("%f\n",
								       (double)best[i] * CHAIN /
									       (double)best[0]);
						}

/* Resident KiB, after that many events on each CPU in turn. */
static void print_memory(long events)
{
	cpu_set_t allowed, only;
	char line[200];
	FILE *status;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		CPU_ZERO(&only);
		CPU_SET(cpu, &only);
		if (!CPU_ISSET(cpu, &allowed) || sched_setaffinity(0, sizeof(only), &only))
			continue;
		for (long i = 0; i < events / CPU_COUNT(&allowed); i++)
			kdt_event(ON, 0, (uint32_t)i);
	}
	kdt_flush();
	status = fopen("/proc/self/smaps_rollup", "re");
	while (status && fgets(line, sizeof(line), status))
		if (!strncmp(line, "Rss:", 4))
			printf("%ld\n", strtol(line + 4, NULL, 10));
	if (status)
		fclose(status);
}

int main(int argc, char **argv)
{
	if (kdt_open(&(struct kdt_options){ .write = discard, .flush_percent = argc > 1 ? 50 : 0 }))
		return 1;
	if (argc == 1)
		print_cost();
	for (int i = 1; i < argc; i++)
		print_memory(strtol(argv[i], NULL, 10));
	return kdt_close() != 0;
}
