/*
 * Marks the part of a program that kerndrift measures. Include it as <kerndrift/mark.h>.
 *
 *	kerndrift_start();
 *	for (int i = 0; i < 100; i++)
 *		getppid();
 *	kerndrift_stop(100);
 *
 * Each pair of calls is one sample, of as many operations as kerndrift_stop() is told. A program
 * may take any number of samples, but one at a time and all of the same length. In a counted guest
 * it exits in kerndrift_stop() once there are enough.
 *
 * There is nothing to link, and a program that is run by itself only reads the clock. The names
 * that end in an underscore are private.
 */
#ifndef KERNDRIFT_MARK_H
#define KERNDRIFT_MARK_H

#include <stdint.h>

/* Shared with kerndrift-bench. Compiled programs rely on this layout, so it never changes. */
struct kerndrift_board_ {
	/* From kerndrift-bench. */
	uint64_t exits_when_full, is_numbered, reads_counter;
	uint64_t skip, room; /* samples that only warm up, and samples to keep */
	uint64_t most_ticks;
	/* From the program. */
	uint64_t start, is_open, overlapped;
	uint64_t begun, taken, spent, is_full;
	uint64_t operations, other_operations;
	/* The ticks of each sample follow. */
};

#ifndef KERNDRIFT_ONLY_THE_BOARD_
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifndef CLOCK_MONOTONIC
#error "kerndrift/mark.h needs clock_gettime. Compile with -std=gnu11 or -D_GNU_SOURCE."
#endif

/* Instructions that do nothing, and that the QEMU plugin recognises. */
#define KERNDRIFT_START_ "0x4b444606"
#define KERNDRIFT_STOP_ "0x4b444607"
#define KERNDRIFT_ZERO_ "0x4b444608"
#define KERNDRIFT_ONE_ "0x4b444609"
#define KERNDRIFT_NUMBER_ "0x4b44460b"
#ifdef __x86_64__
#define KERNDRIFT_NOP_(marker) ".byte 0x0f, 0x1f, 0x80; .long " marker ";"
#define KERNDRIFT_COUNTER_(marker)                                                    \
	__extension__({                                                               \
		uint64_t low_, high_;                                                 \
		__asm__ __volatile__("lfence;" KERNDRIFT_NOP_(marker) "rdtsc; lfence" \
				     : "=a"(low_), "=d"(high_)                        \
				     :                                                \
				     : "memory");                                     \
		high_ << 32 | low_;                                                   \
	})
#else
#define KERNDRIFT_NOP_(marker) ""
#define KERNDRIFT_COUNTER_(marker) 0
#endif
#define KERNDRIFT_SEND_(marker) __asm__ __volatile__(KERNDRIFT_NOP_(marker) : : : "memory")
#define KERNDRIFT_CLOCK_(marker)                                                              \
	(__builtin_expect(!!kerndrift_shared_->reads_counter, 1) ? KERNDRIFT_COUNTER_(marker) \
								 : kerndrift_nanoseconds_())
#define KERNDRIFT_APART_ static __attribute__((noinline, unused))

static struct kerndrift_board_ kerndrift_unwatched_, *kerndrift_shared_ = &kerndrift_unwatched_;

KERNDRIFT_APART_ uint64_t kerndrift_nanoseconds_(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* The first use of each page of the program and its libraries belongs to its start. */
static void kerndrift_load_pages_(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[4400];

	while (maps && fgets(line, (int)sizeof(line), maps)) {
		char *rest;
		uintptr_t from = strtoul(line, &rest, 16), to = strtoul(rest + 1, &rest, 16);

		if (strchr(rest, '/') && !mlock((void *)from, to - from))
			munlock((void *)from, to - from);
	}
	if (maps)
		fclose(maps);
}

/* kerndrift knows a marked program by the name of this variable. */
static __attribute__((constructor)) void kerndrift_attach_(void)
{
	const char *path = getenv("KERNDRIFT_MARKS");
	int fd = path ? open(path, O_RDWR) : -1;
	void *board;

	if (fd < 0)
		return;
	board = mmap(NULL, (size_t)lseek(fd, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, fd,
		     0);
	close(fd);
	if (board != MAP_FAILED)
		kerndrift_shared_ = (struct kerndrift_board_ *)board;
	kerndrift_load_pages_();
}

KERNDRIFT_APART_ void kerndrift_open_(struct kerndrift_board_ *board)
{
	int bit = 63 - __builtin_clzll(board->taken | 1);

	if (__atomic_exchange_n(&board->is_open, 1, __ATOMIC_ACQ_REL))
		board->overlapped = 1;
	if (board->begun++ < board->skip || board->is_full || !board->is_numbered)
		return;
	for (; bit >= 0; bit--) {
		if (board->taken >> bit & 1)
			KERNDRIFT_SEND_(KERNDRIFT_ONE_);
		else
			KERNDRIFT_SEND_(KERNDRIFT_ZERO_);
	}
	KERNDRIFT_SEND_(KERNDRIFT_NUMBER_);
}

KERNDRIFT_APART_ void kerndrift_close_(uint64_t now, uint64_t operations)
{
	struct kerndrift_board_ *board = kerndrift_shared_;

	/* After a fork both processes may stop the sample. The first counts. */
	if (!__atomic_exchange_n(&board->is_open, 0, __ATOMIC_ACQ_REL) || !board->room ||
	    board->is_full || board->begun <= board->skip)
		return;
	if (!board->taken)
		board->operations = board->other_operations = operations;
	if (operations != board->operations)
		board->other_operations = operations;
	((uint64_t *)(board + 1))[board->taken++] = now - board->start;
	board->spent += now - board->start;
	/* Only at a power of two, so that two kernels mostly take as many. */
	board->is_full = board->taken == board->room ||
			 (board->spent > board->most_ticks && board->taken >= 4 &&
			  !(board->taken & (board->taken - 1)));
	if (board->is_full && board->exits_when_full)
		exit(0);
}

static __inline__ __attribute__((always_inline)) void kerndrift_start(void)
{
	kerndrift_open_(kerndrift_shared_);
	kerndrift_shared_->start = KERNDRIFT_CLOCK_(KERNDRIFT_START_);
	/* A built-in benchmark's sample has so many more around its operation. Now the two compare.
	 */
	__asm__ __volatile__(".rept 7; nop; .endr");
}

static __inline__ __attribute__((always_inline)) void kerndrift_stop(uint64_t operations)
{
	kerndrift_close_(KERNDRIFT_CLOCK_(KERNDRIFT_STOP_), operations);
}

#endif
#endif
