#include "firings.h"

#include <string.h>
#include <unistd.h>

#include "../../harness/child.h"
#include "../../measure/kbest.h"
#include "../loader.h"

enum { FURTHER_SAMPLES = 7 };

static int descriptors[MOST_ATTACHED_PROGRAMS];
/* How often reading the count fires the probes itself. */
static uint64_t own;

uint64_t firings_in_slot(int map, uint32_t slot)
{
	static uint64_t *per_cpu;
	static long cpus;
	uint64_t sum = 0;

	if (!per_cpu) {
		cpus = check(libbpf_num_possible_cpus(), "counting the CPUs");
		per_cpu = (uint64_t *)touched_memory(cpus * (long)sizeof(*per_cpu));
	}
	check(bpf_map_lookup_elem(map, &slot, per_cpu), "reading the count of firings");
	for (long cpu = 0; cpu < cpus; cpu++)
		sum += per_cpu[cpu];
	return sum;
}

static uint64_t read_map(void)
{
	return firings_in_slot(descriptors[0], 0);
}

static uint64_t read_programs(void)
{
	uint64_t sum = 0;

	for (uint32_t i = 0; i < measurement->firings.program_count; i++) {
		struct bpf_prog_info info = { 0 };
		uint32_t size = sizeof(info);

		check(bpf_obj_get_info_by_fd(descriptors[i], &info, &size),
		      "reading a program's runs");
		sum += info.run_cnt;
	}
	return sum;
}

/* The median leaves out the samples that an interrupt or another process added firings to. */
static uint64_t typical(void (*sample)(struct run *), struct run *run, unsigned int count)
{
	uint64_t counts[FURTHER_SAMPLES];

	count_samples(run, sample, counts, count);
	return quantile(counts, count, 0.5);
}

static void start_counting(struct run *run)
{
	const struct firing_source *source = &measurement->firings;
	const char *step = "finding the config's BPF programs";

	if (source->map)
		descriptors[0] = (int)check(bpf_map_get_fd_by_id(source->map), step);
	for (uint32_t i = 0; !source->map && i < source->program_count; i++)
		descriptors[i] = (int)check(bpf_prog_get_fd_by_id(source->programs[i]), step);
	run->counter = source->map ? read_map : read_programs;
	own = typical(empty_sample, run, FURTHER_SAMPLES);
}

static void record(const struct run *run, uint64_t firings)
{
	tally("config_firings", firings > own ? (double)(firings - own) : 0);
	tally("config_operations", run->batch);
}

static void record_sample(const struct run *run, unsigned int number)
{
	record(run, run->counted);
}

/* Two system calls are nothing beside another program's run, but cool the caches of a short one. */
bool watch_firings(const struct benchmark *benchmark, struct run *run, struct sampling *kept)
{
	if (!measurement->firings.map || !benchmark->external)
		return false;
	start_counting(run);
	kept->after = record_sample;
	return true;
}

void count_firings(const struct benchmark *benchmark, struct run *run)
{
	struct reported measured[MOST_REPORTED];
	bool few = benchmark->external || measurement->count < FURTHER_SAMPLES;
	int statistics = -1;

	if (!measurement->firings.program_count)
		return;
	/* These read the clock around each run, so they are off while samples are measured. */
	if (!measurement->firings.map && (statistics = bpf_enable_stats(BPF_STATS_RUN_TIME)) < 0)
		return; /* Before Linux 5.8 the firings stay unknown. */
	memcpy(measured, measurement->reported, sizeof(measured));
	start_counting(run);
	record(run, typical(benchmark->sample, run, few ? 1 : FURTHER_SAMPLES));
	run->counter = NULL;
	memcpy(measurement->reported, measured, sizeof(measured));
	if (statistics >= 0)
		close(statistics);
}
