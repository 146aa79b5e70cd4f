#include "result.h"

#include <math.h>

#include "../measure/kbest.h"
#include "../system/environment.h"
#include "registry.h"

/* Every second percentile is enough to draw a distribution. */
#define QUANTILES 51
#define ENOUGH_FOR_KBEST 100

static const char *const status_names[] = {
	[STATUS_OK] = "ok",
	[STATUS_SKIPPED] = "skipped",
	[STATUS_FAILED] = "failed",
	[STATUS_TIMED_OUT] = "timed-out",
};

json_t *describe_benchmark(const struct benchmark *benchmark)
{
	return json_pack(
		"{s:s s:s s:s s:i s:I s:s s:I s:b s:i s:i s:i s:s s:I s:b s:s s:b s:b s:b s:i s:i s:b}",
		"name", or_empty(benchmark->name), "set", or_empty(benchmark->set), "summary",
		or_empty(benchmark->summary), "revision", benchmark->revision, "size",
		(json_int_t)usual_size(benchmark), "size_unit", or_empty(benchmark->size_unit),
		"memory_per_size", (json_int_t)benchmark->memory_per_size, "two_cpus",
		benchmark->two_cpus, "samples", benchmark->samples, "count_samples",
		benchmark->count_samples, "seconds", seconds_of(benchmark), "programs",
		or_empty(benchmark->programs), "count_size", (json_int_t)benchmark->count_size,
		"external", benchmark->external, "control", or_empty(benchmark->control),
		"only_by_name", benchmark->only_by_name, "workers", !!benchmark->form, "timed_only",
		benchmark->timed_only, "form", benchmark->form, "shortest_ns",
		benchmark->shortest_ns, "frees_pages", benchmark->frees_pages);
}

#define DECLARATION(constant, name, unit, better) { #name, unit, better },
static const struct {
	const char *name, *unit, *better;
} metrics[] = { HARNESS_METRICS(DECLARATION) };

static enum metric metric_of(const struct clock_info *clock)
{
	return clock->kind == CLOCK_KIND_ICOUNT ? METRIC_ICOUNT : METRIC_TIME;
}

const char *unit_of(const struct clock_info *clock)
{
	return metrics[metric_of(clock)].unit;
}

static json_t *hundredths(double value)
{
	return json_real(round(value * 100) / 100);
}

json_t *describe_clock(const struct clock_info *clock)
{
	return json_pack("{s:s s:s s:f s:o s:o}", "source", clock_name(clock->kind), "unit",
			 unit_of(clock), "ticks_per_unit", clock->ticks_per_unit, "step",
			 hundredths(clock->step), "overhead", hundredths(clock->overhead));
}

/*
 * The geometric mean of the slices' K-best. It has converged if most of them have. For workers it
 * is their median instead, since the best moments are those in which one of them stood still.
 */
static double best_of_slices(const struct job *job, struct measurement *finished, bool *converged)
{
	size_t length = finished->count / finished->slices;
	unsigned int settled = 0;
	double value = 1;

	for (size_t i = 0; i < finished->slices; i++) {
		uint64_t *slice = finished->samples + i * length;
		struct kbest best;

		sort_samples(slice, length);
		best = kbest(slice, length, (size_t)job->k, job->tolerance);
		if (finished->workers.count)
			best = (struct kbest){ quantile(slice, length, 0.5), true };
		value *= pow((double)best.value, 1.0 / finished->slices);
		settled += best.converged;
	}
	*converged = 2 * settled > finished->slices;
	return value;
}

static json_t *describe_metric(const struct harness *harness, const struct task *task,
			       struct measurement *finished)
{
	const struct job *job = harness->job;
	double ticks = harness->clock.ticks_per_unit * finished->run.batch;
	uint64_t *samples = finished->samples;
	size_t count = finished->count, points = count < QUANTILES ? count : QUANTILES;
	json_t *raw = job->raw ? json_array() : NULL, *quantiles = json_array();
	bool converged = true;
	/* The runs of a program are too few for K-best. */
	bool by_median = task->benchmark->external &&
			 (!task->benchmark->counts_userspace || count < ENOUGH_FOR_KBEST);
	double best = 0, sum = 0;

#define PER_OPERATION(value) hundredths((double)(value) / ticks)
	for (size_t i = 0; raw && i < count; i++)
		json_array_append_new(raw, PER_OPERATION(samples[i]));
	for (size_t i = 0; i < count; i++)
		sum += (double)samples[i];
	if (harness->clock.kind != CLOCK_KIND_ICOUNT && !by_median)
		best = best_of_slices(job, finished, &converged);
	sort_samples(samples, count);
	for (size_t i = 0; i < points; i++)
		json_array_append_new(
			quantiles, PER_OPERATION(samples[i ? i * (count - 1) / (points - 1) : 0]));
	/*
	 * The lowest counts are rare lucky paths, and the median flips between an allocator's fast
	 * and slow paths where they alternate. The lower quartile is clear of both.
	 */
	if (harness->clock.kind == CLOCK_KIND_ICOUNT)
		best = (double)quantile(samples, count, 0.25);
	else if (by_median)
		best = (double)quantile(samples, count, 0.5);

	return json_pack(
		"{s:s s:s s:o s:b s:o s:o s:o s:o s:o s:o*}", "unit", unit_of(&harness->clock),
		"better", metrics[metric_of(&harness->clock)].better, "value", PER_OPERATION(best),
		"converged", converged, "mean", PER_OPERATION(sum / (double)count), "min",
		PER_OPERATION(samples[0]), "median", PER_OPERATION(quantile(samples, count, 0.5)),
		"p99", PER_OPERATION(quantile(samples, count, 0.99)), "quantiles", quantiles, "raw",
		raw);
#undef PER_OPERATION
}

static void add_counters(json_t *result, const struct counter_results *found)
{
	json_t *counters = json_object();
	const char *lacking = "";

	for (int i = 0; i < COUNTER_COUNT; i++)
		if (found->measured[i])
			json_object_set_new(counters, counter_name(i),
					    hundredths(found->per_operation[i]));
	if (found->refusal == EACCES || found->refusal == EPERM)
		lacking =
			"counting in the kernel is forbidden; run as root, or set kernel.perf_event_paranoid to 1";
	else if (found->idle)
		lacking = "counters that stayed at zero, or did not run all the time, are left out";
	else if (found->refusal)
		lacking = "this machine or kernel lacks some or all hardware counters";
	json_object_set_new(result, "counters", counters);
	json_object_set_new(result, "counters_lacking", json_string(lacking));
}

static void add_metric(json_t *result, enum metric metric, double value)
{
	json_object_set_new(json_object_get(result, "metrics"), metrics[metric].name,
			    json_pack("{s:s s:s s:o s:b}", "unit", metrics[metric].unit, "better",
				      metrics[metric].better, "value", hundredths(value),
				      "converged", true));
}

static void add_placement(json_t *result, const struct workers *workers)
{
	json_t *cpus = json_array();

	for (unsigned int i = 0; i < workers->count; i++)
		json_array_append_new(cpus, json_integer(workers->cpus[i]));
	json_object_set_new(result, "placement", cpus);
}

static void add_rates(json_t *result, const struct measurement *finished)
{
	const struct workers *workers = &finished->workers;
	json_t *time =
		json_object_get(json_object_get(result, "metrics"), metrics[METRIC_TIME].name);
	json_t *latencies = json_array();
	double together = json_number_value(json_object_get(time, "value"));
	double alone = exp(workers->alone / finished->slices) / workers->ticks_per_unit;

	add_metric(result, METRIC_RATE, workers->count * 1e9 / together);
	add_metric(result, METRIC_EFFICIENCY, workers->count > 1 ? 100 * alone / together : 100);
	for (unsigned int i = 0; i < workers->count; i++)
		json_array_append_new(latencies,
				      hundredths(exp((double)workers->each[i] / finished->slices) /
						 workers->ticks_per_unit));
	json_object_set_new(result, "latencies", latencies);
}

static void add_reported(json_t *result, const struct reported *entries)
{
	for (const struct reported *one = entries; one < entries + MOST_REPORTED && one->samples;
	     one++)
		add_metric(result, one->metric, one->sum / one->samples);
	if (entries->samples)
		json_object_set_new(result, "primary", json_string(metrics[entries->metric].name));
}

static void add_tallies(json_t *result, const struct tally *entries)
{
	json_t *tallies = json_object();

	for (int i = 0; i < MOST_TALLIES && entries[i].name[0]; i++)
		json_object_set_new(tallies, entries[i].name, hundredths(entries[i].amount));
	json_object_set_new(result, "tallies", tallies);
}

static void add_references(json_t *result, const struct references *sums)
{
	json_t *references = json_object();

	for (int i = 0; i < REFERENCE_COUNT; i++)
		json_object_set_new(references, reference_name(i),
				    json_real(round(exp(sums->logs[i] / sums->taken) * 1e5) / 1e5));
	json_object_set_new(result, "references", references);
}

json_t *describe_result(const struct harness *harness, const struct task *task,
			struct measurement *finished)
{
	const char *metric = metrics[metric_of(&harness->clock)].name;
	json_t *result =
		json_pack("{s:s s:i s:I s:s s:o}", "name", task->name, "revision",
			  task->revision ? task->revision : task->benchmark->revision, "size",
			  (json_int_t)task->size, "status", status_names[finished->status],
			  "reason", json_text(finished->reason));

	if (finished->status == STATUS_OK)
		json_object_update_new(result,
				       json_pack("{s:i s:i s:s s:{s:o}}", "samples",
						 finished->count, "batch", finished->run.batch,
						 "primary", metric, "metrics", metric,
						 describe_metric(harness, task, finished)));
	/* What a client makes of an emulator's clock is no time. */
	if (finished->status == STATUS_OK && harness->clock.kind != CLOCK_KIND_ICOUNT)
		add_reported(result, finished->reported);
	if (finished->status == STATUS_OK && finished->slices > 1)
		json_object_set_new(result, "slices", json_integer(finished->slices));
	if (finished->status == STATUS_OK && finished->tallies->name[0])
		add_tallies(result, finished->tallies);
	if (finished->status == STATUS_OK && finished->references.taken)
		add_references(result, &finished->references);
	if (task->workers)
		json_object_set_new(result, "workers", json_integer(task->workers));
	if (finished->status == STATUS_OK && task->workers)
		add_placement(result, &finished->workers);
	if (finished->status == STATUS_OK && finished->workers.alone != 0)
		add_rates(result, finished);
	if (task->benchmark->control)
		json_object_set_new(result, "control", json_string(task->benchmark->control));
	if (task->benchmark->external && !task->benchmark->counts_userspace)
		json_object_set_new(result, "external", json_true());
	if (task->swept)
		json_object_set_new(result, "swept", json_true());
	if (finished->outputs)
		json_object_set_new(result, "outputs", finished->outputs);
	if (finished->status == STATUS_OK && finished->wants_counters)
		add_counters(result, &finished->counters);
	return result;
}
