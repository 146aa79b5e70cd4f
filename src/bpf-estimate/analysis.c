/* Starting an analysis, and its bookkeeping. */
#include "analysis.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum { CHUNK_BYTES = 1 << 16, ALIGNMENT = 16, MOST_UNKNOWNS = 100 };

struct chunk {
	struct chunk *older;
	size_t size, used;
	_Alignas(ALIGNMENT) char bytes[];
};

void *allocate(struct analysis *analysis, size_t count, size_t size)
{
	struct chunk *chunk = analysis->chunks;
	size_t bytes = roundup(count * size, ALIGNMENT);

	if (!chunk || chunk->used + bytes > chunk->size) {
		chunk = calloc(1, sizeof(*chunk) + MAX(bytes, CHUNK_BYTES));
		if (!chunk)
			refuse("there is not enough memory for this object. Name a smaller one.");
		chunk->older = analysis->chunks;
		chunk->size = MAX(bytes, CHUNK_BYTES);
		analysis->chunks = chunk;
	}
	chunk->used += bytes;
	return chunk->bytes + chunk->used - bytes;
}

void release_analysis(struct analysis *analysis)
{
	while (analysis->chunks) {
		struct chunk *older = analysis->chunks->older;

		free(analysis->chunks);
		analysis->chunks = older;
	}
}

const struct function *home_of(const struct code *code, uint32_t op)
{
	const struct function *home = code->functions;

	while (op < home->start || op >= home->start + home->count)
		home++;
	return home;
}

void give_up(struct analysis *analysis, uint32_t op, const char *why)
{
	const struct function *home = home_of(analysis->code, op);

	snprintf(analysis->problem, sizeof(analysis->problem), "instruction %zu of %.80s %s",
		 op - home->start, home->name, why);
	longjmp(analysis->escape, 1);
}

void note_unknown(struct analysis *analysis, struct state *state, uint32_t op, const char *format,
		  ...)
{
	struct unknown **last = &analysis->unknowns;
	va_list arguments;

	state->open = true;
	for (int count = 1; *last; last = &(*last)->next, count++)
		if ((*last)->op == op || count == MOST_UNKNOWNS)
			return;
	*last = allocate(analysis, 1, sizeof(**last));
	(*last)->op = op;
	va_start(arguments, format);
	vsnprintf((*last)->reason, sizeof((*last)->reason), format, arguments);
	va_end(arguments);
}

void charge(struct state *state, struct cost cost)
{
	state->cost.best += cost.best;
	state->cost.worst += cost.worst;
	state->path->cost += cost.worst;
}

struct cost price_of(struct analysis *analysis, struct state *state, uint32_t op, enum kind kind)
{
	if (!analysis->prices->has[kind])
		note_unknown(analysis, state, op,
			     "instructions of the kind %s have not been measured", kind_name(kind));
	return analysis->prices->kinds[kind];
}

struct summary *estimate(struct analysis *analysis, unsigned int function)
{
	const struct value arguments[ARGUMENTS] = { ranged(CONTEXT, 0, 0), ANYTHING, ANYTHING,
						    ANYTHING, ANYTHING };

	if (setjmp(analysis->escape))
		return NULL;
	analysis->flows =
		(struct flow **)allocate(analysis, analysis->code->function_count, sizeof(void *));
	return summarise(analysis, (uint32_t)analysis->code->functions[function].start, function,
			 arguments);
}
