/* The rate of the trace's clock, and how far each CPU's is from the first one's. */
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "arch.h"

enum { ROUNDS = 200, TRIES = 16, SPINS = 2000 };
#define MS UINT64_C(1000000)
/* On a busy machine the two threads may seldom run at once. */
#define PATIENCE (100 * MS)

struct exchange {
	_Alignas(64) int turn; /* odd when a question is open */
	uint64_t received, answered;
	_Alignas(64) uint64_t deadline;
	uint64_t (*clock)(void);
	struct kdt_offset best;
};

static struct kdt_offset offsets[KDT_MOST_CPUS];
static double ticks_per_ns;

static uint64_t ns_of(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000 * MS + (uint64_t)now.tv_nsec;
}

/* Read early or late, a time would seem to come before its own cause. */
static uint64_t fenced(uint64_t (*clock)(void))
{
	uint64_t now;

	__asm__ volatile(FENCE ::: "memory");
	now = clock();
	__asm__ volatile(FENCE ::: "memory");
	return now;
}

static bool await(struct exchange *exchange, int turn)
{
	for (int spins = 1; KDT_LOAD(exchange->turn) != turn; spins++)
		if (spins % SPINS == 0 && ns_of(CLOCK_MONOTONIC) > exchange->deadline)
			return false;
	return true;
}

static void *answer(void *shared)
{
	struct exchange *exchange = shared;

	for (int turn = 1; turn < 2 * ROUNDS && await(exchange, turn); turn += 2) {
		exchange->received = fenced(exchange->clock);
		exchange->answered = fenced(exchange->clock);
		KDT_STORE(exchange->turn, turn + 1);
	}
	return NULL;
}

static void *ask(void *shared)
{
	struct exchange *exchange = shared;

	for (int turn = 1; turn < 2 * ROUNDS; turn += 2) {
		uint64_t sent = fenced(exchange->clock), back, error;

		KDT_STORE(exchange->turn, turn);
		if (!await(exchange, turn + 1))
			break;
		back = fenced(exchange->clock);
		error = ((back - sent) - (exchange->answered - exchange->received)) / 2;
		if (!exchange->best.measured || error < exchange->best.error)
			exchange->best =
				(struct kdt_offset){ ((int64_t)(exchange->received - sent) +
						      (int64_t)(exchange->answered - back)) /
							     2,
						     error, true };
	}
	return NULL;
}

static bool start_on(int cpu, pthread_t *thread, void *(*work)(void *), struct exchange *exchange)
{
	pthread_attr_t attributes;
	cpu_set_t only;
	sigset_t all, usual;
	bool started;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setaffinity_np(&attributes, sizeof(only), &only);
	pthread_sigmask(SIG_BLOCK, &all, &usual);
	started = !pthread_create(thread, &attributes, work, exchange);
	pthread_sigmask(SIG_SETMASK, &usual, NULL);
	pthread_attr_destroy(&attributes);
	return started;
}

struct kdt_offset kdt_exchange(int reference, int cpu, uint64_t (*clock)(void))
{
	struct exchange exchange = { .clock = clock,
				     .deadline = ns_of(CLOCK_MONOTONIC) + PATIENCE };
	pthread_t asker, answerer;

	if (start_on(cpu, &answerer, answer, &exchange)) {
		if (start_on(reference, &asker, ask, &exchange))
			pthread_join(asker, NULL);
		pthread_join(answerer, NULL);
	}
	return exchange.best;
}

int64_t kdt_correction(unsigned int cpu)
{
	const struct kdt_offset *offset = &offsets[cpu % KDT_MOST_CPUS];

	return (uint64_t)imaxabs(offset->ticks) > offset->error ? offset->ticks : 0;
}

struct kdt_moment kdt_moment(int clock)
{
	struct kdt_moment best = { 0, 0 };
	uint64_t narrowest = UINT64_MAX;

	for (int i = 0; i < TRIES; i++) {
		int cpu = sched_getcpu();
		uint64_t before = fenced(kdt_now), ns = ns_of(clock),
			 width = fenced(kdt_now) - before;

		if (width < narrowest && (cpu == sched_getcpu() || !i)) {
			narrowest = width;
			best = (struct kdt_moment){
				before + width / 2 - (uint64_t)kdt_correction((unsigned int)cpu), ns
			};
		}
	}
	return best;
}

void kdt_measure_clocks(unsigned int cpus, uint64_t (*clock)(void))
{
	struct kdt_moment before, after;
	int reference = -1;
	cpu_set_t allowed;

	memset(offsets, 0, cpus * sizeof(*offsets));
	CPU_ZERO(&allowed);
	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0; cpu < (int)cpus && cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, &allowed) && reference < 0)
			reference = cpu;
		else if (CPU_ISSET(cpu, &allowed))
			offsets[cpu] = kdt_exchange(reference, cpu, clock);
	}
	before = kdt_moment(CLOCK_MONOTONIC_RAW);
	nanosleep(&(struct timespec){ 0, 2 * MS }, NULL);
	after = kdt_moment(CLOCK_MONOTONIC_RAW);
	ticks_per_ns = (double)(after.ticks - before.ticks) / (double)(after.ns - before.ns);
}

char *kdt_describe_clocks(unsigned int cpus)
{
	const char *comma = "";
	char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	if (!stream)
		return NULL;
	/* As a whole number and an exponent, which no locale writes with a comma. */
	fprintf(stream, "{\"unit\":\"ns\",\"ticks_per_unit\":%.0fe-9,\"cpus\":%u,\"offsets\":[",
		ticks_per_ns * 1e9, cpus);
	for (unsigned int cpu = 0; cpu < cpus; cpu++) {
		if (!offsets[cpu].measured)
			continue;
		fprintf(stream,
			"%s{\"cpu\":%u,\"ticks\":%" PRId64 ",\"error\":%" PRIu64 ",\"applied\":%s}",
			comma, cpu, offsets[cpu].ticks, offsets[cpu].error,
			kdt_correction(cpu) ? "true" : "false");
		comma = ",";
	}
	fputs("]}", stream);
	fclose(stream);
	return text;
}
