/* The worst path as JSON: a row for each source line or call, in the order they are first reached.
 */
#include <stdio.h>
#include <stdlib.h>

#include "analysis.h"

struct row {
	const struct step *dearest;
	double cost, times;
	int depth;
	struct row *next;
};

struct rows {
	struct row *first, **end;
	size_t count;
};

json_t *foreign_text(const char *text)
{
	json_t *valid = json_string(text ? text : "");
	char plain[256];

	if (valid)
		return valid;
	snprintf(plain, sizeof(plain), "%s", text);
	for (char *at = plain; *at; at++)
		if (*at & 0x80)
			*at = '?';
	return json_string(plain);
}

json_t *describe_place(const struct code *code, uint32_t op)
{
	static const struct line unknown;
	const struct line *line = code->ops[op].line ? code->ops[op].line : &unknown;
	const struct function *home = home_of(code, op);

	return json_pack("{s:o s:I s:o s:i s:o}", "function", foreign_text(home->name),
			 "instruction", (json_int_t)(op - home->start), "file",
			 foreign_text(line->file), "line", (int)line->number, "source",
			 foreign_text(line->source));
}

static json_t *callee_of(const struct code *code, const struct op *op)
{
	if (!is_call(&op->insn))
		return json_string("");
	if (op->link == LINK_FUNCTION)
		return foreign_text(code->functions[op->target].name);
	if (!op->link && !op->insn.src_reg && helper_name(op->insn.imm))
		return json_sprintf("bpf_%s", helper_name(op->insn.imm));
	return foreign_text(op->symbol ? op->symbol : "?");
}

/* Steps point backwards. Returns them first to last, with NULL after them. */
static const struct step **in_order(struct analysis *analysis, const struct step *last)
{
	const struct step **steps;
	size_t count = 0;

	for (const struct step *step = last; step; step = step->before)
		count++;
	steps = (const struct step **)allocate(analysis, count + 1, sizeof(void *));
	for (const struct step *step = last; step; step = step->before)
		steps[--count] = step;
	return steps;
}

static void add_rows(struct analysis *analysis, struct rows *rows, struct summary *summary,
		     int depth)
{
	const struct code *code = analysis->code;
	const struct step **steps;
	const struct function *home;
	struct row *totals;

	/* A function that is called from many places would fill the page, so it is told once. */
	if (!summary->path || summary->printed)
		return;
	summary->printed = true;
	steps = in_order(analysis, summary->path);
	home = home_of(code, steps[0]->op);
	totals = (struct row *)allocate(analysis, home->count, sizeof(*totals));
	for (const struct step **step = steps; *step; step++) {
		struct row *row = &totals[(*step)->op - home->start];

		if (!row->dearest || (*step)->cost > row->dearest->cost)
			row->dearest = *step;
		row->cost += (*step)->cost;
		/* The first is the prologue. */
		row->times += step != steps;
	}
	for (; *steps; steps++) {
		struct row *row = &totals[(*steps)->op - home->start];

		if (row->depth)
			continue;
		row->depth = depth;
		*rows->end = row;
		rows->end = &row->next;
		rows->count++;
		if (row->dearest->callee)
			add_rows(analysis, rows, row->dearest->callee, depth + 1);
	}
}

static json_t *describe_row(const struct code *code, const struct row *row)
{
	json_t *entry = describe_place(code, row->dearest->op);

	json_object_update_new(entry, json_pack("{s:i s:f s:f s:o s:I}", "depth", row->depth - 1,
						"times", row->times, "cost", row->cost, "calls",
						callee_of(code, &code->ops[row->dearest->op]),
						"rounds", (json_int_t)row->dearest->rounds));
	return entry;
}

static int dearest_first(const void *one, const void *other)
{
	return (*(const double *)one < *(const double *)other) -
	       (*(const double *)one > *(const double *)other);
}

json_t *describe_path(struct analysis *analysis, struct summary *summary, size_t most)
{
	struct rows rows = { .end = &rows.first };
	json_t *path = json_array();
	size_t ties = 0, i = 0;
	double *costs;

	add_rows(analysis, &rows, summary, 1);
	most = most < rows.count ? most : rows.count;
	costs = allocate(analysis, rows.count, sizeof(*costs));
	for (const struct row *row = rows.first; row; row = row->next)
		costs[i++] = row->cost;
	qsort(costs, rows.count, sizeof(*costs), dearest_first);
	for (i = 0; i < most; i++)
		ties += costs[i] == costs[most - 1];
	for (const struct row *row = rows.first; row && most; row = row->next)
		if (row->cost > costs[most - 1] || (row->cost == costs[most - 1] && ties && ties--))
			json_array_append_new(path, describe_row(analysis->code, row));
	return json_pack("{s:o s:I}", "path", path, "left_out", (json_int_t)(rows.count - most));
}
