/* The benchmark behind a command whose program marks its samples, with kerndrift/mark.h. */
#include <limits.h>

#include "board.h"
#include "command.h"
#include "registry.h"

enum {
	MOST_TIMED_RUNS = 5,
	MOST_WARMING = 256,
	/* In instructions, for all samples together. */
	MOST_COUNTED = 50000000,
};

static void run_and_check(board_t *board, char *const *variables)
{
	uint64_t before = board->taken;

	board->begun = 0;
	run_command(NULL, variables);
	if (board->overlapped)
		fail("kerndrift_start() was called again before kerndrift_stop(). Mark one part at a time");
	if (board->is_open)
		fail("it ended without calling kerndrift_stop()");
	if (!board->begun || board->taken == before)
		fail("it ended without calling kerndrift_start()%s",
		     board->begun ? " as often as in its first run" : "");
	if (!board->operations || board->operations > UINT_MAX)
		fail("kerndrift_stop() was given %lu operations. Give it how many the marked part does",
		     board->operations);
	if (board->other_operations != board->operations)
		fail("kerndrift_stop() was given %lu operations, and then %lu. Mark only one part",
		     board->operations, board->other_operations);
}

/* A first run warms up, and shows how many samples each run has to spare for that. */
static unsigned int take_marked(struct run *run)
{
	bool counting = run->clock == CLOCK_KIND_ICOUNT;
	unsigned int room = measurement->room, runs = 0;
	char **variables;
	board_t *board = board_make(run, room + MOST_WARMING, &variables);
	uint64_t most_ticks = measurement->budget > 0 ? MOST_COUNTED : UINT64_MAX;

	MARK(MARK_USERSPACE);
	board->most_ticks = most_ticks / 4;
	board_clear(board, 0, MOST_WARMING);
	board->exits_when_full = counting;
	run_and_check(board, variables);

	board->most_ticks = most_ticks;
	board_clear(board, (unsigned int)board->taken / 4, room);
	board->is_numbered = counting;
	do {
		run_and_check(board, variables);
		runs++;
	} while (!board->is_full && (counting || runs < MOST_TIMED_RUNS) &&
		 !(measurement->budget > 0 && budget_is_spent(run, runs)));
	for (unsigned int i = 0; i < board->taken; i++)
		measurement->samples[i] = board_sample(board, i);
	measurement->run.batch = (unsigned int)board->operations;
	return (unsigned int)board->taken;
}

const struct benchmark marked_benchmark = {
	.name = "marked",
	.set = "",
	.summary = "The marked part of a program",
	.revision = 1001, /* never that of a whole command */
	.external = true,
	.counts_userspace = true,
	.samples = 10000,
	.count_samples = 512,
	.seconds = 600,
	.take_all = take_marked,
};
