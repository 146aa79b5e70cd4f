#include "board.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "command.h"

board_t *board_make(const struct run *run, unsigned int room, char ***variables)
{
	static char variable[96];
	long bytes = (long)(sizeof(board_t) + room * sizeof(uint64_t));
	int fd = (int)check(libc(memfd_create("board", MFD_CLOEXEC)), "memfd_create");
	char **last;
	board_t *board;

	check(libc(ftruncate(fd, bytes)), "ftruncate");
	board = (board_t *)check(sys(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0),
				 "mmap");
	board->reads_counter = run->clock != CLOCK_KIND_MONOTONIC && ELF_MACHINE == EM_X86_64;
	board->most_ticks = UINT64_MAX;
	/* The driver supplies the name, since a binary that holds it passes for a marked one. */
	*variables = command_words(true);
	last = *variables + measurement->program.variables - 1;
	snprintf(variable, sizeof(variable), "%.40s/proc/%d/fd/%d", *last, getpid(), fd);
	*last = variable;
	return board;
}

void board_clear(board_t *board, unsigned int skip, unsigned int room)
{
	board->skip = skip;
	board->room = room;
	board->begun = board->taken = board->spent = board->is_full = board->is_open = 0;
}

uint64_t board_sample(const board_t *board, unsigned int number)
{
	uint64_t reading = ((const volatile uint64_t *)(board + 1))[number];

	if (board->reads_counter)
		return reading;
	return (uint64_t)((double)reading * measurement->workers.ticks_per_unit);
}
