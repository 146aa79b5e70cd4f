/*
 * The benchmark behind stress-ng:NAME. The first argument is that name, and the rest are options.
 *
 * src/stressor-marks marks the part in which the stressor runs. Even there most fork, map and clean
 * up, so that part is measured with one bogo operation as well, and taken off.
 */
#include <fcntl.h>
#include <limits.h>
#include <math.h>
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
	MOST_SECONDS = 60,
	MOST_OPERATIONS = 100000000,
	MOST_WORDS = 1024,
};

/* A counted sample has either. From a part of that, the number of operations is worked out. */
#define ENOUGH_INSTRUCTIONS 2e7
#define ENOUGH_NS 1e10
#define A_FAIR_PART 0.2

struct pass {
	uint64_t operations, ticks;
	double instructions; /* if counted, with the whole start-up */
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

static pid_t start(const struct process *process, uint64_t operations, int seconds)
{
	char loader[PATH_MAX], marks[PATH_MAX], path[PATH_MAX], count[32], stressor[64], limit[64],
		timeout[32];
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
				   timeout };
	char **end = line, bytes[64];
	bool shrinks = is_bulky(process->name);

	while (*end)
		end++;
	snprintf(bytes, sizeof(bytes), "--%.30s-bytes=4M", process->name);
	while (*++given && end < line + MOST_WORDS - 3) {
		shrinks &= !!strncmp(*given, bytes, strcspn(bytes, "="));
		*end++ = *given;
	}
	if (shrinks)
		*end++ = bytes;
	*end = operations ? limit : NULL;
	snprintf(loader, sizeof(loader), "%s/" LOADER, folder);
	snprintf(marks, sizeof(marks), "%s/kerndrift-stressor-marks.so", folder);
	snprintf(path, sizeof(path), "%s/stress-ng", folder);
	snprintf(stressor, sizeof(stressor), "--%.40s=%u", process->name, instances());
	snprintf(limit, sizeof(limit), "--%.30s-ops=%lu", process->name, operations);
	snprintf(timeout, sizeof(timeout), "--timeout=%d", seconds);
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

/* No operations are no limit. Some stressors end only at their time-out, whatever the limit. */
static struct pass run_pass(uint64_t operations, int seconds)
{
	struct process process = { measurement->program.strings, .log = new_log() };
	double before = instructions_of_children();
	struct pass pass;
	int how;

	board_clear(board, 0, 1);
	check(libc(waitpid(start(&process, operations, seconds), &how, 0)), "waitpid");
	output_end(output_begin(), log_of(&process));
	pass = (struct pass){ operations_done(), board_sample(board, 0),
			      instructions_of_children() - before };
	check_outcome(&process, how, board->taken);
	close(process.log);
	return pass;
}

/* Some count an operation while they set up, and so never start if asked for one. */
static struct pass shortest_pass(int seconds)
{
	static unsigned int each = 1;
	struct pass pass = run_pass((uint64_t)each * instances(), seconds);

	if (!board->taken) {
		each = 10;
		pass = run_pass((uint64_t)each * instances(), seconds);
	}
	if (!board->taken)
		skip("stress-ng does not show when it starts, so its start-up cannot be left out");
	return pass;
}

static struct pass beyond(struct pass whole, struct pass fixed)
{
	if (!whole.operations || !board->taken)
		skip("stress-ng ran it without completing a bogo operation");
	if (whole.operations <= fixed.operations)
		fail("it does %lu bogo operations when asked for one. Give it a larger --size",
		     fixed.operations);
	/* One that always waits for its time-out takes no longer for more. */
	return (struct pass){ whole.operations - fixed.operations,
			      whole.ticks > fixed.ticks ? whole.ticks - fixed.ticks : 1, 0 };
}

/* Returns a number of the form 1, 2 or 5 times a power of ten, so that machines mostly agree. */
static uint64_t choose_operations(struct pass fixed)
{
	uint64_t least = 2 * (fixed.operations ? fixed.operations : 1), round = 1;
	double by_work, by_sleep, operations;

	for (uint64_t asked = least;; asked *= 10) {
		struct pass pass = run_pass(asked, MOST_SECONDS);

		if (asked > MOST_OPERATIONS || (asked > 10 * least && !pass.operations))
			skip("stress-ng does not count its work in bogo operations");
		operations = (double)pass.operations - (double)fixed.operations;
		by_work = (pass.instructions - fixed.instructions) / ENOUGH_INSTRUCTIONS;
		by_sleep = ((double)pass.ticks - (double)fixed.ticks) / ENOUGH_NS;
		if (operations > 0 && fmax(by_work, by_sleep) > A_FAIR_PART)
			break;
	}
	/* The plugin takes a sleep that is not repeated for part of the start. */
	least *= by_sleep > by_work ? 5 : 1;
	for (int step = 0; (double)round < operations / fmax(by_work, by_sleep) || round < least;
	     step++)
		round = step % 3 == 1 ? round / 2 * 5 : round * 2;
	return round;
}

/* For the driver, which then asks every kernel for that many. The sample is of no use. */
static unsigned int only_choose(void)
{
	struct pass fixed;

	board->is_numbered = true;
	fixed = shortest_pass(MOST_SECONDS);
	measurement->samples[0] = fixed.ticks;
	MARK(MARK_SAMPLED);
	tally("operations", (double)choose_operations(fixed));
	return 1;
}

static unsigned int count_stressor(struct run *run)
{
	struct pass fixed, rest;

	shortest_pass(MOST_SECONDS); /* to warm up */
	board->is_numbered = true;
	fixed = shortest_pass(MOST_SECONDS);
	settle(run->clock, SETTLE_DEFERRED);
	MARK(MARK_SUBTRACT);
	rest = beyond(run_pass((uint64_t)run->size, MOST_SECONDS), fixed);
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
		struct pass fixed = shortest_pass(1);
		struct pass whole = run_pass((uint64_t)run->size, run->size ? MOST_SECONDS : 1);
		/* If one operation fills the second, or it waits that out, there is nothing to take
		 * off. */
		bool is_start =
			fixed.ticks < whole.ticks / 2 && fixed.operations < whole.operations;
		struct pass rest = beyond(whole, is_start ? fixed : (struct pass){ 0 });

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
