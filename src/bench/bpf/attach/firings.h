/* How often the programs that a config attached run during a benchmark's samples. */
#ifndef KERNDRIFT_BPF_FIRINGS_H
#define KERNDRIFT_BPF_FIRINGS_H

#include "../../measure/sampling.h"

enum { MOST_ATTACHED_PROGRAMS = 256 };

/* Ids: of a per-CPU array whose first slot counts the firings, or else of the programs. */
struct firing_source {
	uint32_t map;
	uint32_t program_count, programs[MOST_ATTACHED_PROGRAMS];
};

/*
 * Have these samples count the firings, if that costs them nothing, and return whether they
 * will. Otherwise count_firings() takes a few more afterwards. Either leaves the tallies
 * config_firings and config_operations.
 */
bool watch_firings(const struct benchmark *benchmark, struct run *run, struct sampling *kept);
void count_firings(const struct benchmark *benchmark, struct run *run);

/* The sum over all CPUs. */
uint64_t firings_in_slot(int map, uint32_t slot);

#endif
