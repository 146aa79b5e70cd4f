#include "child.h"

#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "registry.h"
#include "spinner.h"
#include "tracing.h"
#include "workers.h"

struct measurement *measurement;

static _Noreturn void finish(enum status status, const char *reason)
{
	enum status running = STATUS_RUNNING;

	if (__atomic_compare_exchange_n(&measurement->status, &running, status, false,
					__ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
		snprintf(measurement->reason, sizeof(measurement->reason), "%s", reason);
		/* The harness made this process group for the benchmark and its partners alone. */
		kill(0, SIGKILL);
	}
	for (;;)
		pause();
}

#define FINISH_FORMATTED(status, format)                             \
	do {                                                         \
		char text_[sizeof(measurement->reason)];             \
		va_list arguments_;                                  \
		va_start(arguments_, format);                        \
		vsnprintf(text_, sizeof(text_), format, arguments_); \
		va_end(arguments_);                                  \
		finish(status, text_);                               \
	} while (0)

void fail(const char *reason, ...)
{
	FINISH_FORMATTED(STATUS_FAILED, reason);
}

void skip(const char *reason, ...)
{
	FINISH_FORMATTED(STATUS_SKIPPED, reason);
}

void fail_call(const char *call, long got, long wanted)
{
	if (got == -ENOSYS || got == -EAFNOSUPPORT)
		skip("this kernel has no %s (%s)", call, strerror((int)-got));
	if (got < 0)
		fail("%s: %s (errno %ld)", call, strerror((int)-got), -got);
	fail("%s returned %ld, not %ld", call, got, wanted);
}

bool add_tally(struct measurement *to, const char *name, double amount)
{
	for (struct tally *one = to->tallies; one < to->tallies + MOST_TALLIES; one++) {
		if (!one->name[0])
			snprintf(one->name, sizeof(one->name), "%s", name);
		if (!strcmp(one->name, name)) {
			one->amount += amount;
			return true;
		}
	}
	return false;
}

void tally(const char *name, double amount)
{
	if (!add_tally(measurement, name, amount))
		fail("there is no room for the tally %s", name);
}

void pin_to(int cpu)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	check(libc(sched_setaffinity(0, sizeof(only), &only)), "sched_setaffinity");
}

/* A command's own threads are placed by the scheduler, on these CPUs. */
static void confine_to(const struct workers *workers)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	for (unsigned int i = 0; i < workers->count; i++)
		CPU_SET(workers->cpus[i], &cpus);
	check(libc(sched_setaffinity(0, sizeof(cpus), &cpus)), "sched_setaffinity");
}

static void sample(const struct benchmark *benchmark, struct run *run)
{
	struct sampling warming = { .sample = benchmark->sample, .count = measurement->warmup };
	struct sampling kept = { benchmark->sample, measurement->count, measurement->samples,
				 .before = number_sample,
				 .enough = measurement->budget > 0 ? budget_is_spent : NULL };
	bool traced = tracing_join(), counted;
	bool interleaved = run->clock == CLOCK_KIND_ICOUNT && measurement->workers.count > 1;

	if (traced)
		tracing_mark(&kept);
	tracing_phase(PHASE_SETUP);
	if (benchmark->setup)
		benchmark->setup(run);
	settle(run->clock, SETTLE_BRIEFLY);
	MARK(MARK_READY);
	name_samples(run, measurement->name);
	await_tick(run->clock);
	resume_spinner();
	if (interleaved)
		interleave_cpus(true);
	start_budget(measurement->budget);
	tracing_phase(PHASE_WARM_UP);
	if (!benchmark->take_all)
		take_samples(run, warming);
	memset(measurement->reported, 0, sizeof(measurement->reported));
	counted = benchmark->take_all || (!traced && watch_firings(benchmark, run, &kept));
	tracing_phase(PHASE_SAMPLING);
	measurement->count =
		benchmark->take_all ? benchmark->take_all(run) : take_samples(run, kept);
	tracing_phase(PHASE_FINISHED);
	if (interleaved)
		interleave_cpus(false);
	if (run->clock == CLOCK_KIND_ICOUNT)
		rest_spinner();
	settle(run->clock, traced ? 0 : SETTLE_DEFERRED);
	MARK(MARK_SAMPLED);
	run->counter = NULL;
	if (!traced && measurement->wants_counters)
		measure_counters(benchmark, run, measurement->count / COUNTER_COUNT + 3,
				 measurement->pmu_type, &measurement->counters);
	if (!traced && !counted)
		count_firings(benchmark, run);
}

void child_main(void)
{
	const struct benchmark *benchmark;
	struct stat file;
	struct run run;

	if (getpgrp() != getpid() || fstat(MEASUREMENT_FD, &file) ||
	    file.st_size < (off_t)sizeof(*measurement))
		_exit(2);
	measurement = mmap(NULL, (size_t)file.st_size, PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_POPULATE, MEASUREMENT_FD, 0);
	if (measurement == MAP_FAILED)
		_exit(2);
	close(MEASUREMENT_FD);

	benchmark = benchmark_for(&measurement->program, measurement->benchmark);
	if (!benchmark->sample && !benchmark->take_all)
		fail("its declaration has no .sample");
	run = measurement->run;
	run.data = benchmark->data;
	if (benchmark->external)
		MARK(MARK_EXTERNAL);
	else
		pin_to(measurement->cpu);
	if (benchmark->external && measurement->workers.count)
		confine_to(&measurement->workers);
	if (benchmark->form)
		run_workers(benchmark, &run);
	else
		sample(benchmark, &run);
	if (benchmark->verify)
		benchmark->verify(&run);
	finish(STATUS_OK, "");
}
