/* What to run and how: from the command line, or from the driver's job file. */
#ifndef KERNDRIFT_JOB_H
#define KERNDRIFT_JOB_H

#include <jansson.h>

#include "child.h"

#define FORMAT 1
#define EXIT_USAGE 2
#define EXIT_SOME_FAILED 3
#define USUAL_WORKERS 2

enum output { OUTPUT_TABLE, OUTPUT_JSON, OUTPUT_FRAMES };

struct task {
	const struct benchmark *benchmark;
	long size;
	unsigned int samples; /* 0: the benchmark's default */
	const char *name;     /* a command has its own */
	const struct program *program;
	unsigned int workers;  /* 0: the default, or none */
	unsigned int revision; /* 0: the benchmark's own */
	const char *skipped;   /* why, if the driver knows that it cannot run */
	bool swept;	       /* its size is one of several */
	char label[64];	       /* tells it from the job's other tasks: NAME[=SIZE][@WORKERS] */
};

struct job {
	struct task *tasks;
	size_t task_count;
	long k, slices;
	double tolerance;
	double timeout; /* seconds for each benchmark; 0: from its sample count and size */
	long cpu;	/* negative: the best one allowed */
	int turnstile;	/* a descriptor, or -1 */
	enum clock_kind clock;
	const char *dir;
	const char *binary_sha256; /* given by a driver that has hashed this binary already */
	json_t *knobs;
	json_t *attach; /* BPF programs to hold: a "scenario", a "probe" or an "object" */
	json_t *trace;
	json_t *phrases; /* to look for in the log of a kernel that the driver booted */
	enum output output;
	bool raw, list, counters;
};

/* On bad input these print one line and exit with EXIT_USAGE. */
struct job job_from_arguments(int argc, char **argv);
void job_read_file(struct job *job, const char *path);

void job_add(struct job *job, struct task task);
void job_set_clock(struct job *job, const char *name);
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
