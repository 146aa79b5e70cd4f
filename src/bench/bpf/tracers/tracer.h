/* The experiments of Piotrowski's tracing benchmark, for a real tracer to run. */
#ifndef KERNDRIFT_TRACER_H
#define KERNDRIFT_TRACER_H

#include "../../harness/external.h"

/* What a script prints when it begins, and what one of EVERY_EVENT prints for each of ours. */
#define READY_LINE "tracing\n"
#define EVENT_LINE "1 bytes\n"

enum hook { NO_HOOK, KERNEL_FUNCTION, SYSTEM_CALL, USER_FUNCTION };
/* What the tracer prints: nothing, counts when it ends, or a line for each event. */
enum output { SILENT, TOTALS, EVERY_EVENT };

struct experiment;

struct tracer {
	/* Returns the process, which must print READY_LINE once its probes are attached. */
	struct process (*start)(const struct experiment *experiment);
	/* How many events a line of its TOTALS stands for. */
	long (*events_in)(const char *line);
};

struct experiment {
	const struct tracer *tracer;
	enum hook hook;
	int probes; /* that fire for one event */
	enum output output;
	const char *script; /* for USER_FUNCTION, $1 is the path of this binary */
};

void start_tracer(struct run *run);
void time_traced_copy(struct run *run);
void verify_tracer(struct run *run);

/* Skip unless `path` exists. */
void need_kernel_file(const char *path, const char *what);

#define TRACER_BENCHMARK(tool, files, suffix, its_control, what, ...)                              \
	BENCHMARK(.name = #tool "-" suffix, .set = #tool, .summary = #tool ": " what,              \
		  .revision = 1, .control = (its_control), .only_by_name = true,                   \
		  .programs = (files), .samples = 10000, .count_samples = 512, .shortest_ns = 100, \
		  .seconds = 600, .data = &(const struct experiment){ &(tool), __VA_ARGS__ },      \
		  .setup = start_tracer, .sample = time_traced_copy, .verify = verify_tracer)

#endif
