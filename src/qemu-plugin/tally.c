#include "tally.h"

#include <inttypes.h>
#include <string.h>

#include "memory.h"
#include "x86.h"

/* Trees are kept for this many samples of a benchmark, and the typical one is among them. */
#define TREES_KEPT 128

struct row {
	const struct symbol *symbol;
	long parent; /* an earlier row, or -1 */
	struct spent spent;
};

struct sample {
	struct tally totals;
	uint64_t label; /* its number, as the guest gave it */
	struct row *rows;
	size_t row_count;
};

struct tally tally;
struct node root;

static struct row *rows;
static size_t row_count;
static struct sample *samples;
static size_t sample_count;
static char name[64];
static int64_t label = -1;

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
	}
	/* To the front, where the next look-up in a loop finds it at once. */
	found->sibling = parent->first_child;
	parent->first_child = found;
	return found;
}

struct spent *spent_in(struct node *node)
{
	/* A row comes after its parent's, and otherwise in the order of first execution. */
	while (node->sample != tally.number) {
		struct node *top = node;
		struct row row = { .parent = -1 };

		while (top->parent != &root && top->parent->sample != tally.number)
			top = top->parent;
		row.symbol = top->symbol;
		if (top->parent != &root)
			row.parent = (long)top->parent->place;
		top->sample = tally.number;
		top->place = row_count;
		APPEND(rows, row_count, row);
	}
	return &rows[node->place].spent;
}

void tally_forget_samples(void)
{
	while (sample_count)
		free(samples[--sample_count].rows);
	tally.sampling = false;
	memset(name, 0, sizeof(name));
	label = -1;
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
	tally = (struct tally){ .sampling = true, .number = tally.number + 1 };
	row_count = 0;
}

void tally_stop_sample(void)
{
	struct sample sample = { tally, (uint64_t)label, NULL, 0 };

	/* After a fork both processes stop the sample. The first counts. */
	if (!tally.sampling)
		return;
	tally.sampling = false;
	if (label < 0)
		return;
	for (size_t i = 0; i < row_count; i++)
		sample.totals.metrics[METRIC_INSTRUCTIONS] += rows[i].spent.instructions;
	if (sample_count < TREES_KEPT) {
		sample.rows = rows;
		sample.row_count = row_count;
		rows = NULL;
	}
	APPEND(samples, sample_count, sample);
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
	size_t kept = sample_count < TREES_KEPT ? sample_count : TREES_KEPT;
	size_t candidates[TREES_KEPT] = { 0 }, count = 0;

	for (size_t i = 0; i < kept; i++)
		if (!samples[i].totals.interrupts)
			candidates[count++] = i;
	if (!count)
		for (; count < kept; count++)
			candidates[count] = count;
	qsort(candidates, count, sizeof(*candidates), by_instructions);
	return candidates[count ? (count - 1) / 4 : 0];
}

#define NAME_OF(constant, name, ...) #name,

static void write_row(FILE *out, const struct row *row)
{
	static const char *const names[] = { EVENTS(NAME_OF) };
	const char *comma = "";

	fprintf(out, "[%ld,\"%s\",%s,%" PRIu64 ",%" PRIu64 ",{", row->parent, row->symbol->name,
		row->symbol->address >= KERNEL_START ? "true" : "false", row->spent.instructions,
		row->spent.calls);
	for (int event = 0; event < EVENT_COUNT; event++)
		if (row->spent.events[event]) {
			fprintf(out, "%s\"%s\":%" PRIu64, comma, names[event],
				row->spent.events[event]);
			comma = ",";
		}
	fputs("}]", out);
}

static void write_metrics(FILE *out)
{
	static const char *const names[] = { PLUGIN_METRICS(NAME_OF) };

	for (int metric = 0; metric < METRIC_COUNT; metric++) {
		fprintf(out, "%s\"%s\":[", metric ? "," : "", names[metric]);
		for (size_t i = 0; i < sample_count; i++)
			fprintf(out, "%s%" PRIu64, i ? "," : "", samples[i].totals.metrics[metric]);
		fputc(']', out);
	}
}

void tally_write(FILE *out)
{
	size_t typical = typical_sample();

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
	for (size_t i = 0; sample_count && i < samples[typical].row_count; i++) {
		if (i)
			fputc(',', out);
		write_row(out, &samples[typical].rows[i]);
	}
	fputs("]}\n", out);
	fflush(out);
}
