#include "tally.h"

#include <inttypes.h>
#include <string.h>

#include "addresses.h"
#include "cpus.h"
#include "memory.h"
#include "sharing.h"
#include "x86.h"

struct sample {
	struct tally totals;
	uint64_t label; /* its number, as the guest gave it */
};

static const struct symbol everything = { 0, "[all]", ROLE_FUNCTION, NULL };
static const struct symbol deferred = { KERNEL_START, "[deferred]", ROLE_FUNCTION, NULL };

struct tally tally;
struct node root = { .symbol = &everything }, *deferred_root;

/* In the order of first execution, so a node comes after its parent. */
static struct node **nodes;
static size_t node_count;
static struct sample *samples;
static size_t sample_count;
static char name[64];
static int64_t label = -1;
/* Over all samples, with deferred work. */
static double sums[METRIC_COUNT];
/* What to take off the next sample's totals. */
static struct tally fixed;

struct node *child_of(struct node *parent, const struct symbol *symbol)
{
	struct node **link = &parent->first_child, *found;

	while (*link && (*link)->symbol != symbol)
		link = &(*link)->sibling;
	found = *link;
	if (found) {
		*link = found->sibling;
	} else {
		found = must(calloc(1, sizeof(*found)));
		found->symbol = symbol;
		found->parent = parent;
		APPEND(nodes, node_count, found);
	}
	/* To the front, where the next look-up in a loop finds it at once. */
	found->sibling = parent->first_child;
	parent->first_child = found;
	return found;
}

void tally_forget_samples(void)
{
	while (node_count)
		free(nodes[--node_count]);
	root.first_child = NULL;
	deferred_root = child_of(&root, &deferred);
	sample_count = 0;
	tally.sampling = false;
	memset(name, 0, sizeof(name));
	label = -1;
	memset(sums, 0, sizeof(sums));
	fixed = (struct tally){ 0 };
	sharing_forget();
	addresses_scale(0);
}

enum { AMOUNTS = sizeof(struct spent) / sizeof(double) };

static double *amount_of(struct node *node, size_t which)
{
	return (double *)((char *)&node->spent + which * sizeof(double));
}

/* Where the fixed cost was the larger, the other nodes make up for it, so that the sum is right. */
static void even_out(size_t which)
{
	double sum = 0, above = 0;

	for (size_t i = 0; i < node_count; i++) {
		sum += *amount_of(nodes[i], which);
		above += *amount_of(nodes[i], which) > 0 ? *amount_of(nodes[i], which) : 0;
	}
	for (size_t i = 0; i < node_count; i++) {
		double *amount = amount_of(nodes[i], which);

		*amount = sum > 0 && *amount > 0 ? *amount * sum / above : 0;
	}
}

void tally_subtract(void)
{
	if (!sample_count)
		return;
	fixed = samples[--sample_count].totals;
	for (size_t i = 0; i < node_count; i++)
		for (size_t which = 0; which < AMOUNTS; which++)
			*amount_of(nodes[i], which) *= -1;
	for (int metric = 0; metric < METRIC_COUNT; metric++)
		sums[metric] = -sums[metric];
	sharing_negate();
	addresses_scale(-1);
}

/* A sleep that hardly recurs is luck of the start, as when a client is up before its server. */
static void finish_subtracting(void)
{
	enum { FEWEST_SLEEPS = 4 };
	double waited = 0;

	for (size_t i = 0; i < node_count; i++)
		nodes[i]->spent.waited *= nodes[i]->spent.waits >= FEWEST_SLEEPS;
	for (size_t which = 0; which < AMOUNTS; which++)
		even_out(which);
	for (size_t i = 0; i < node_count; i++)
		waited += nodes[i]->spent.waited;
	samples[0].totals.metrics[METRIC_WAITED] = (uint64_t)waited;
}

static void take_off(uint64_t *total, uint64_t amount)
{
	*total -= amount < *total ? amount : *total;
}

void tally_add(enum metric metric, uint64_t amount, double share, bool own)
{
	sums[metric] += share * (double)amount;
	tally.metrics[metric] += own * amount;
}

void tally_add_letter(uint32_t letter)
{
	size_t length = strlen(name);
	bool fits_json = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';

	if (fits_json && length < sizeof(name) - 1)
		name[length] = (char)letter;
}

void tally_number_samples(uint32_t number)
{
	label = number;
}

void tally_start_sample(void)
{
	tally = (struct tally){ .sampling = label >= 0, .number = tally.number + 1 };
}

void tally_stop_sample(void)
{
	/* After a fork both processes stop the sample. The first counts. */
	if (!tally.sampling)
		return;
	for (int metric = 0; metric < METRIC_COUNT; metric++)
		take_off(&tally.metrics[metric], fixed.metrics[metric]);
	take_off(&tally.apart, fixed.apart);
	take_off(&tally.repeats, fixed.repeats);
	take_off(&tally.foreign, fixed.foreign);
	APPEND(samples, sample_count, ((struct sample){ tally, (uint64_t)label }));
	tally.sampling = false;
	label = -1;
}

static int by_instructions(const void *left, const void *right)
{
	size_t i = *(const size_t *)left, j = *(const size_t *)right;
	uint64_t a = samples[i].totals.metrics[METRIC_INSTRUCTIONS];
	uint64_t b = samples[j].totals.metrics[METRIC_INSTRUCTIONS];

	return a != b ? (a > b) - (a < b) : (i > j) - (i < j);
}

/*
 * The lower quartile, as for icount, of the samples that no interrupt landed in, if there are any.
 * An interrupt is kept apart, but can still change the operation's own work, as when it causes the
 * very context switch that the operation was about to make.
 */
static size_t typical_sample(void)
{
	size_t *candidates = must(calloc(sample_count + 1, sizeof(*candidates))), count = 0, found;

	for (size_t i = 0; i < sample_count; i++)
		if (!samples[i].totals.interrupts)
			candidates[count++] = i;
	if (!count)
		for (; count < sample_count; count++)
			candidates[count] = count;
	qsort(candidates, count, sizeof(*candidates), by_instructions);
	found = candidates[count ? (count - 1) / 4 : 0];
	free(candidates);
	return found;
}

#define NAME_OF(constant, name, ...) #name,

static double mean(double sum)
{
	return sum / (double)sample_count;
}

/* As an object, without those that are zero. */
static void write_amounts(FILE *out, const char *const *names, const double *totals, int count)
{
	const char *comma = "";

	fputc('{', out);
	for (int i = 0; sample_count && i < count; i++)
		if (totals[i] > 0) {
			fprintf(out, "%s\"%s\":%.17g", comma, names[i], mean(totals[i]));
			comma = ",";
		}
	fputc('}', out);
}

static void write_node(FILE *out, const struct node *node)
{
	static const char *const events[] = { EVENTS(NAME_OF) };
	static const char *const simulated[] = { SIMULATED_METRICS(NAME_OF) };
	const struct spent *spent = &node->spent;

	fprintf(out, "[%ld,\"%s\",%s,%.17g,%.17g,", node->parent->place - 1, node->symbol->name,
		node->symbol->address >= KERNEL_START ? "true" : "false", mean(spent->instructions),
		mean(spent->calls));
	write_amounts(out, events, spent->events, EVENT_COUNT);
	fprintf(out, ",%.17g,", mean(spent->waited));
	write_amounts(out, simulated, spent->simulated, SIMULATED_COUNT);
	fputc(']', out);
}

static bool has_any(const struct spent *spent)
{
	return spent->instructions > 0 || spent->waited > 0 ||
	       spent->simulated[SIMULATED_USER_INSTRUCTIONS] > 0;
}

/* Those in which the operation spent anything, and their callers. */
static void write_nodes(FILE *out)
{
	long written = 0;

	for (size_t i = 0; sample_count && i < node_count; i++)
		if (has_any(&nodes[i]->spent))
			for (struct node *up = nodes[i]; up != &root && !up->place; up = up->parent)
				up->place = 1;
	for (size_t i = 0; i < node_count; i++)
		if (nodes[i]->place) {
			fputs(written ? "," : "", out);
			nodes[i]->place = ++written;
			write_node(out, nodes[i]);
		}
}

static const char *const metric_names[] = { PLUGIN_METRICS(NAME_OF) };

static bool is_between_cpus(enum metric metric)
{
	return metric == METRIC_TRANSFERS || metric == METRIC_IPIS || metric == METRIC_SPINNING;
}

static void write_metrics(FILE *out)
{
	const char *comma = "";

	for (int metric = 0; metric < METRIC_COUNT; metric++) {
		if (cpu_count == 1 && is_between_cpus(metric))
			continue;
		fprintf(out, "%s\"%s\":[", comma, metric_names[metric]);
		for (size_t i = 0; i < sample_count; i++)
			fprintf(out, "%s%" PRIu64, i ? "," : "", samples[i].totals.metrics[metric]);
		fputc(']', out);
		comma = ",";
	}
}

void tally_write(FILE *out)
{
	size_t typical = typical_sample();

	if (fixed.number && sample_count)
		finish_subtracting();
	fprintf(out, "{\"name\":\"%s\",\"numbers\":[", name);
	for (size_t i = 0; i < sample_count; i++)
		fprintf(out, "%s%" PRIu64, i ? "," : "", samples[i].label);
	fputs("],\"metrics\":{", out);
	write_metrics(out);
	fprintf(out, "},\"typical\":%zu,\"samples\":[", typical);
	for (size_t i = 0; i < sample_count; i++) {
		const struct tally *totals = &samples[i].totals;

		fprintf(out, "%s[%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 "]", i ? "," : "",
			totals->metrics[METRIC_INSTRUCTIONS], totals->apart, totals->repeats,
			totals->foreign);
	}
	fputs("],\"nodes\":[", out);
	write_nodes(out);
	fputs("],\"means\":", out);
	write_amounts(out, metric_names, sums, METRIC_COUNT);
	fputs(",\"addresses\":", out);
	addresses_write(out, sample_count);
	fputc(',', out);
	sharing_write(out, sample_count);
	fputs("}\n", out);
	fflush(out);
}
