/* The process in which one benchmark runs, and the memory it shares with the harness. */
#ifndef KERNDRIFT_CHILD_H
#define KERNDRIFT_CHILD_H

#include "../bench.h"
#include "../bpf/attach/firings.h"
#include "../measure/counters.h"
#include "../measure/references.h"
#include "counting.h"

#define CHILD_FLAG "--child"
#define MEASUREMENT_FD 3
/* What programs have printed; see output.h. Open only for a benchmark that has a program. */
#define OUTPUT_FD 4

enum status { STATUS_RUNNING, STATUS_OK, STATUS_SKIPPED, STATUS_FAILED, STATUS_TIMED_OUT };

enum program_kind {
	PROGRAM_OF_BENCHMARK, /* or none */
	PROGRAM_COMMAND,
	PROGRAM_MARKED,
	PROGRAM_STRESSOR,
	PROGRAM_COMPILED, /* this harness, linked with a user's benchmarks */
};

/* What a benchmark runs besides this binary. */
struct program {
	enum program_kind kind;
	bool prints_figures;
	char folder[4000]; /* of the declared programs, or the one that a command runs in */
	bool carried;	   /* into a guest, which has only the files that were named */
	unsigned int arguments, variables;
	char strings[12000]; /* a command's arguments and then its environment, end to end */
};

struct reported {
	double sum;
	enum metric metric;
	unsigned int samples;
};

struct tally {
	char name[24];
	double amount;
};

enum { MOST_REPORTED = 4, MOST_TALLIES = 10 };

enum { MOST_WORKERS = 1024 };

struct workers {
	unsigned int count; /* zero for a benchmark that has none */
	uint16_t cpus[MOST_WORKERS];
	double ticks_per_unit;
	/* Logarithms of the ticks for an operation, summed over the slices. */
	double alone;
	float each[MOST_WORKERS];
};

/* One benchmark in one process: what the harness asks for, and what comes back. */
struct measurement {
	/* From the harness. */
	char benchmark[64];
	char name[64]; /* its task's label */
	char scratch_name[64];
	struct run run;
	int cpu, other_cpu;
	uint32_t pmu_type;
	unsigned int warmup, room;
	double budget; /* if not zero, seconds for start_budget() */
	bool wants_counters;
	struct program program;
	char trace[64]; /* its address, if there is one */
	struct firing_source firings;
	struct workers workers;

	/* From the benchmark. The first process to set a status wins. */
	enum status status;
	unsigned int count; /* of samples: `room`, unless the budget is spent first */
	char reason[256];
	struct counter_results counters;
	struct reported reported[MOST_REPORTED];
	struct tally tallies[MOST_TALLIES];
	struct references references; /* summed over the slices */
	struct json_t *outputs;	      /* the harness adds these */
	unsigned int slices;	      /* of equal length, once the harness has joined them */
	uint64_t samples[];
};

/* Set in the child only. */
extern struct measurement *measurement;

/* Run the benchmark that the measurement in MEASUREMENT_FD names. */
_Noreturn void child_main(void);
void pin_to(int cpu);
/* Returns false if there is no room for another name. */
bool add_tally(struct measurement *to, const char *name, double amount);

#endif
