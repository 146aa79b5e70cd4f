#include "registry.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* The linker defines these around the section that BENCHMARK() fills. */
extern const struct benchmark *const section_start[] __asm__("__start_benchmarks");
extern const struct benchmark *const section_stop[] __asm__("__stop_benchmarks");

enum { LONGEST_NAME = 64 };

size_t benchmark_count(void)
{
	return (size_t)(section_stop - section_start);
}

/* Within a set the order is that of the source, which -fno-toplevel-reorder preserves. */
static int by_set(const void *one, const void *other)
{
	size_t a = *(const size_t *)one, b = *(const size_t *)other;
	int order = strcmp(or_empty(section_start[a]->set), or_empty(section_start[b]->set));

	return order ? order : (a > b) - (a < b);
}

const struct benchmark *benchmark_at(size_t index)
{
	static size_t *order;

	if (!order) {
		order = calloc(benchmark_count(), sizeof(*order));
		if (!order)
			abort();
		for (size_t i = 0; i < benchmark_count(); i++)
			order[i] = i;
		qsort(order, benchmark_count(), sizeof(*order), by_set);
	}
	return section_start[order[index]];
}

const struct benchmark *benchmark_named(const char *name)
{
	for (size_t i = 0; i < benchmark_count(); i++)
		if (!strcmp(or_empty(section_start[i]->name), name))
			return section_start[i];
	return NULL;
}

const struct benchmark *benchmark_for(const struct program *program, const char *name)
{
	switch (program ? program->kind : PROGRAM_OF_BENCHMARK) {
	case PROGRAM_COMMAND:
		return &command_benchmark;
	case PROGRAM_MARKED:
		return &marked_benchmark;
	case PROGRAM_STRESSOR:
		return &stressor_benchmark;
	default:
		return benchmark_named(name);
	}
}

bool benchmark_matches(const struct benchmark *benchmark, const char *pattern)
{
	return (!strcmp(pattern, "all") && !benchmark->only_by_name) ||
	       !strcmp(pattern, or_empty(benchmark->set)) ||
	       !fnmatch(pattern, or_empty(benchmark->name), 0);
}

static size_t edit_distance(const char *typed, const char *name)
{
	size_t row[LONGEST_NAME + 1], length = strnlen(name, LONGEST_NAME);

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (; *typed; typed++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t replace = diagonal + (*typed != name[j - 1]);
			size_t edit = 1 + (row[j] < row[j - 1] ? row[j] : row[j - 1]);

			diagonal = row[j];
			row[j] = replace < edit ? replace : edit;
		}
	}
	return row[length];
}

const char *nearest_name(const char *typed)
{
	const char *nearest = "all";

	for (size_t i = 0; i < benchmark_count(); i++) {
		const char *names[] = { section_start[i]->name, section_start[i]->set };

		for (size_t n = 0; n < 2; n++)
			if (edit_distance(typed, names[n]) < edit_distance(typed, nearest))
				nearest = names[n];
	}
	return nearest;
}
