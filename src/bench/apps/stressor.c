/*
 * The benchmark behind stress-ng:NAME. The first argument is that name, and the rest are options.
 *
 * src/stressor-marks marks the part in which the stressor runs. Even there most fork, map and clean
 * up, so that part is measured with one bogo operation as well, and taken off.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../harness/board.h"
#include "../harness/command.h"
#include "../harness/external.h"
#include "../harness/output.h"
#include "../harness/registry.h"

enum {
	/* stress-ng's exit statuses, from its manual. */
	EXIT_NO_RESOURCE = 3,
	EXIT_NOT_IMPLEMENTED = 4,
	/* When timed, a sample is scaled to so many operations. */
	TIMED_BATCH = 1000,
	/* In instructions and guest nanoseconds of sleep. */
	ENOUGH_TICKS = 20000000,
	MOST_WORDS = 1024,
};

struct pass {
	uint64_t operations, ticks;
};

static board_t *board;
static char **variables;

static unsigned int instances(void)
{
	return measurement->workers.count ? measurement->workers.count : 1;
}

/* By the manual, these work on 256 MB or more. One operation would take minutes to emulate. */
static bool is_bulky(const char *name)
{
	static const char *const bulky[] = { "fallocate", "hdd",       "iomix",	      "memfd",
					     "memrate",	  "mmap",      "mmaptorture", "mremap",
					     "msync",	  "readahead", "revio",	      "vm" };

	for (size_t i = 0; i < sizeof(bulky) / sizeof(bulky[0]); i++)
		if (!strcmp(name, bulky[i]))
			return measurement->run.clock == CLOCK_KIND_ICOUNT;
	return false;
}

static pid_t start(const struct process *process, uint64_t operations)
{
	char loader[PATH_MAX], marks[PATH_MAX], path[PATH_MAX], count[32], stressor[64], limit[64];
	char *folder = (char *)programs_folder(), **given = command_words(false);
	char *line[MOST_WORDS] = { loader,
				   "--inhibit-cache",
				   "--library-path",
				   folder,
				   "--preload",
				   marks,
				   "--argv0",
				   "stress-ng",
				   path,
				   stressor,
				   "--no-rand-seed",
				   "--metrics-brief",
				   "--yaml=metrics",
				   operations ? limit : "--timeout=1" };
	char **end = line, bytes[64];
	bool shrinks = is_bulky(process->name);

	while (*end)
		end++;
	snprintf(bytes, sizeof(bytes), "--%.30s-bytes=4M", process->name);
	while (*++given && end < line + MOST_WORDS - 2) {
		shrinks &= !!strncmp(*given, bytes, strcspn(bytes, "="));
		*end++ = *given;
	}
	*end = shrinks ? bytes : NULL;
	snprintf(loader, sizeof(loader), "%s/" LOADER, folder);
	snprintf(marks, sizeof(marks), "%s/kerndrift-stressor-marks.so", folder);
	snprintf(path, sizeof(path), "%s/stress-ng", folder);
	snprintf(stressor, sizeof(stressor), "--%.40s=%u", process->name, instances());
	snprintf(limit, sizeof(limit), "--%.30s-ops=%lu", process->name, operations);
	snprintf(count, sizeof(count), "KERNDRIFT_INSTANCES=%u", instances());
	/* The driver leaves the first variable for this. */
	variables[0] = count;
	return spawn((struct launch){ loader, NULL, line, variables, -1, process->log, process->log,
				      0 });
}

/* Its lines read "stress-ng: info:  [PID] TEXT". */
static const char *said_about(char *log, const char *const *words)
{
	for (char *line; (line = strsep(&log, "\n"));)
		for (const char *const *word = words; *word; word++)
			if (strcasestr(line, *word) && strstr(line, "] "))
				return strstr(line, "] ") + 2;
	return NULL;
}

static void check_outcome(const struct process *process, int how, bool worked)
{
	static const char *const lacks[] = { "skipping",      "be skipped", "not implemented",
					     "not supported", "disabl",	    NULL };
	static const char *const faults[] = { ": fail:", ": error:", "terminated", NULL };
	int status = WIFEXITED(how) ? WEXITSTATUS(how) : -1;
	bool lacking = !status || status == EXIT_NO_RESOURCE || status == EXIT_NOT_IMPLEMENTED;
	const char *said;

	if (!status && worked)
		return;
	said = said_about(log_of(process), lacking ? lacks : faults);
	if (lacking && (said || status))
		skip("stress-ng says: %.220s",
		     said ? said : "it lacks a resource or a feature here");
	if (said)
		fail("stress-ng says: %.220s", said);
	if (status)
		fail_with(process, how, "");
	skip("stress-ng ran it without completing a bogo operation");
}

static uint64_t operations_done(void)
{
	static const char key[] = "bogo-ops: ";
	FILE *metrics = fopen("metrics", "re");
	uint64_t done = 0;
	char line[256];

	while (metrics && fgets(line, sizeof(line), metrics))
		if (strstr(line, key))
			done = strtoull(strstr(line, key) + strlen(key), NULL, 10);
	if (metrics)
		fclose(metrics);
	unlink("metrics");
	return done;
}

/* With no number of operations, it runs for a second. */
static struct pass run_pass(uint64_t operations)
{
	struct process process = { measurement->program.strings, .log = new_log() };
	struct pass pass;
	int how;

	board_clear(board, 0, 1);
	check(libc(waitpid(start(&process, operations), &how, 0)), "waitpid");
	output_end(output_begin(), log_of(&process));
	pass = (struct pass){ operations_done(), board_sample(board, 0) };
	check_outcome(&process, how, pass.operations && board->taken);
	close(process.log);
	return pass;
}

static struct pass beyond(struct pass whole, struct pass fixed)
{
	if (whole.operations <= fixed.operations || whole.ticks <= fixed.ticks)
		fail("%lu bogo operations took no more than %lu. Give it a larger --size",
		     whole.operations, fixed.operations);
	return (struct pass){ whole.operations - fixed.operations, whole.ticks - fixed.ticks };
}

/* Returns a number of the form 1, 2 or 5 times a power of ten, so that machines mostly agree. */
static uint64_t choose_operations(struct pass fixed)
{
	uint64_t asked = 2 * fixed.operations, round = 1;
	double wanted;

	for (;; asked *= 10) {
		struct pass pass = run_pass(asked);
		double more = (double)pass.ticks - (double)fixed.ticks;

		if (pass.operations < asked / 2)
			skip("it stops by itself after %lu bogo operations", pass.operations);
		wanted = ENOUGH_TICKS * (double)(pass.operations - fixed.operations) / more;
		if (pass.operations > fixed.operations && more > ENOUGH_TICKS / 10.0 &&
		    more > (double)fixed.ticks / 4)
			break;
	}
	for (int step = 0; (double)round < wanted || round < 2 * fixed.operations; step++)
		round = step % 3 == 1 ? round / 2 * 5 : round * 2;
	return round;
}

/* For the driver, which then asks every kernel for that many. The sample is of no use. */
static unsigned int only_choose(void)
{
	struct pass fixed;

	board->is_numbered = true;
	fixed = run_pass(instances());
	measurement->samples[0] = fixed.ticks;
	MARK(MARK_SAMPLED);
	tally("operations", (double)choose_operations(fixed));
	return 1;
}

static unsigned int count_stressor(struct run *run)
{
	struct pass fixed, rest;

	run_pass(instances()); /* to warm up */
	board->is_numbered = true;
	fixed = run_pass(instances());
	settle(run->clock, SETTLE_DEFERRED);
	MARK(MARK_SUBTRACT);
	rest = beyond(run_pass((uint64_t)run->size), fixed);
	measurement->run.batch = (unsigned int)rest.operations;
	measurement->samples[0] = rest.ticks;
	return 1;
}

static unsigned int take_stressor(struct run *run)
{
	enter_scratch_folder();
	board = board_make(run, 1, &variables);
	if (run->clock == CLOCK_KIND_ICOUNT)
		return run->size ? count_stressor(run) : only_choose();
	measurement->run.batch = TIMED_BATCH;
	for (unsigned int i = 0; i < measurement->room; i++) {
		struct pass fixed = run_pass(instances());
		struct pass rest = beyond(run_pass((uint64_t)run->size), fixed);

		measurement->samples[i] = rest.ticks * TIMED_BATCH / rest.operations;
	}
	return measurement->room;
}

const struct benchmark stressor_benchmark = {
	.name = "stressor",
	.set = "",
	.summary = "A stressor of stress-ng",
	.size_unit = "bogo operations",
	.external = true,
	.samples = 3,
	.count_samples = 1,
	.seconds = 300,
	.take_all = take_stressor,
};
