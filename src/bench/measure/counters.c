#include "counters.h"

#include <linux/perf_event.h>
#include <sys/resource.h>
#include <unistd.h>

#include "sampling.h"

/* PERF_PMU_TYPE_SHIFT, which headers before 5.13 lack. */
#define PMU_TYPE_SHIFT 32
#define READ_MISSES(cache) \
	((cache) | PERF_COUNT_HW_CACHE_OP_READ << 8 | PERF_COUNT_HW_CACHE_RESULT_MISS << 16)

static uint64_t usage_faults(void)
{
	struct rusage usage;

	check(libc(getrusage(RUSAGE_THREAD, &usage)), "getrusage");
	return (uint64_t)(usage.ru_minflt + usage.ru_majflt);
}

static uint64_t usage_switches(void)
{
	struct rusage usage;

	check(libc(getrusage(RUSAGE_THREAD, &usage)), "getrusage");
	return (uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw);
}

static const struct counter {
	const char *name;
	uint32_t type;
	uint64_t config;
	uint64_t (*unprivileged)(void); /* the same figure, where perf_event_open is forbidden */
} counters[COUNTER_COUNT] = {
	{ "cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, NULL },
	{ "instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, NULL },
	{ "cache_misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, NULL },
	{ "l1d_misses", PERF_TYPE_HW_CACHE, READ_MISSES(PERF_COUNT_HW_CACHE_L1D), NULL },
	{ "dtlb_misses", PERF_TYPE_HW_CACHE, READ_MISSES(PERF_COUNT_HW_CACHE_DTLB), NULL },
	{ "itlb_misses", PERF_TYPE_HW_CACHE, READ_MISSES(PERF_COUNT_HW_CACHE_ITLB), NULL },
	{ "branch_misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, NULL },
	{ "cpu_ns", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, NULL },
	{ "page_faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, usage_faults },
	{ "context_switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, usage_switches },
};

struct reading {
	uint64_t value, enabled, running;
};

static int fd;

const char *counter_name(int index)
{
	return counters[index].name;
}

/* A pinned counter that lost its place on the PMU reads as an empty file, and so here as zeros. */
static struct reading read_counter(void)
{
	struct reading reading = { 0 };

	sys(SYS_read, fd, &reading, sizeof(reading));
	return reading;
}

static uint64_t read_perf(void)
{
	return read_counter().value;
}

static int open_counter(const struct counter *counter, uint32_t pmu_type)
{
	/* The kernel is what we are after: counting only user code would mislead. */
	struct perf_event_attr wanted = {
		.size = PERF_ATTR_SIZE_VER0,
		.type = counter->type,
		.config = counter->config,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.pinned = 1,
	};

	if (pmu_type && counter->type != PERF_TYPE_SOFTWARE) {
		int opened;

		wanted.config |= (uint64_t)pmu_type << PMU_TYPE_SHIFT;
		opened = (int)sys(SYS_perf_event_open, &wanted, 0, -1, -1, 0);
		if (opened >= 0)
			return opened;
		/* Older kernels let no PMU be named. Should theirs be another's, it stays idle. */
		wanted.config = counter->config;
	}
	return (int)sys(SYS_perf_event_open, &wanted, 0, -1, -1, 0);
}

/*
 * Another core's counter opens and never runs, and a hypervisor's may run and stay at zero. No
 * page faults or switches at all is a true figure, though.
 */
static bool has_counted(const struct counter *counter)
{
	struct reading total = read_counter();

	return total.running && total.running >= total.enabled - total.enabled / 1000 &&
	       (total.value || counter->unprivileged);
}

/* The mean of all but the highest tenth, which interrupts inflate. */
static double typical(void (*sample)(struct run *), struct run *run, uint64_t *counts,
		      unsigned int count)
{
	size_t kept = count - count / 10;
	double sum = 0;

	count_samples(run, sample, counts, count);
	for (size_t i = 0; i < kept; i++)
		sum += (double)counts[i];
	return sum / (double)kept;
}

void measure_counters(const struct benchmark *benchmark, struct run *run, unsigned int count,
		      uint32_t pmu_type, struct counter_results *results)
{
	uint64_t *counts = (uint64_t *)touched_memory(count * (long)sizeof(*counts));

	for (int i = 0; i < COUNTER_COUNT; i++) {
		double extra;

		fd = open_counter(&counters[i], pmu_type);
		run->counter = fd >= 0 ? read_perf : counters[i].unprivileged;
		if (!run->counter) {
			results->refusal = results->refusal ? results->refusal : -fd;
			continue;
		}
		/* Less what reading the counter and the clock adds to it. */
		extra = typical(benchmark->sample, run, counts, count) -
			typical(empty_sample, run, counts, count);
		results->per_operation[i] = extra > 0 ? extra / run->batch : 0;
		results->measured[i] = fd < 0 || has_counted(&counters[i]);
		results->idle |= !results->measured[i];
		if (fd >= 0)
			close(fd);
	}
	run->counter = NULL;
}
