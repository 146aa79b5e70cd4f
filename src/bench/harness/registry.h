/* The benchmarks that were linked in. */
#ifndef KERNDRIFT_REGISTRY_H
#define KERNDRIFT_REGISTRY_H

#include "child.h"

extern const struct benchmark command_benchmark, marked_benchmark, stressor_benchmark;

static inline long usual_size(const struct benchmark *benchmark)
{
	return benchmark->size ? benchmark->size : benchmark->implied_size;
}

static inline const char *or_empty(const char *text)
{
	return text ? text : "";
}

static inline unsigned int seconds_of(const struct benchmark *benchmark)
{
	return benchmark->seconds ? benchmark->seconds : 60;
}

size_t benchmark_count(void);
/* In the order they are listed: by set, then by family of operation, then by size. */
const struct benchmark *benchmark_at(size_t index);
const struct benchmark *benchmark_named(const char *name);
/* The same, unless the program is of a kind that is a benchmark by itself. */
const struct benchmark *benchmark_for(const struct program *program, const char *name);

/* Whether `pattern` is the benchmark's name or set, a glob over names, or "all". */
bool benchmark_matches(const struct benchmark *benchmark, const char *pattern);
/* The benchmark or set whose name is nearest to a mistyped one. */
const char *nearest_name(const char *typed);

#endif
