#include "counting.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "job.h"

enum {
	FEWEST_RUNS = 4,
	/* The budget is looked at only as the runs double, so that two kernels mostly agree. */
	FIRST_DOUBLING = 10,
	/* For each second of the time-out. An emulator runs ten times as many, or more. */
	INSTRUCTIONS_A_SECOND = 2500000,
	/* While CPUs are interleaved, idle time no longer passes at once. */
	PART_OF_THE_TIMEOUT = 2,
	PART_IF_INTERLEAVED = 100,
};

static uint64_t began;
static double timeout;
static bool interleaved;

void settle(enum clock_kind clock, unsigned int milliseconds)
{
	if (clock == CLOCK_KIND_ICOUNT)
		poll(NULL, 0, (int)milliseconds);
}

/*
 * With their limit at its lowest, each page that is freed takes a batch of others with it, as long
 * as none is allocated meanwhile. Before Linux 5.14 there is no such knob, and the lists are short.
 */
void empty_page_lists(void)
{
	enum { BYTES = 256 * PAGE, FILLED = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE };
	static const char knob[] = "/proc/sys/vm/percpu_pagelist_high_fraction",
			  lowest[] = "1000000";
	void *pages = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, FILLED, -1, 0);
	int fd = open(knob, O_RDWR | O_CLOEXEC);
	char before[16];
	ssize_t length = fd < 0 ? -1 : read(fd, before, sizeof(before));
	bool lowered = length > 0 && pwrite(fd, lowest, strlen(lowest), 0) > 0;

	munmap(pages, BYTES);
	if (lowered && pwrite(fd, before, (size_t)length, 0) != length)
		die("cannot restore %s: %s", knob, strerror(errno));
	if (fd >= 0)
		close(fd);
}

void await_tick(enum clock_kind clock)
{
	struct timespec first, now;

	if (clock != CLOCK_KIND_ICOUNT)
		return;
	clock_gettime(CLOCK_MONOTONIC_COARSE, &first);
	do {
		usleep(100);
		clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	} while (now.tv_nsec == first.tv_nsec && now.tv_sec == first.tv_sec);
}

/* The timer is that of QEMU's audio. Port access slows context switches, so a child has it. */
void interleave_cpus(bool on)
{
	pid_t child = (pid_t)check(libc(fork()), "fork");
	int how;

	if (!child)
		_exit(!sound_speaker(on));
	if (waitpid(child, &how, 0) < 0 || how)
		skip("the guest's CPUs cannot be made to alternate without access to I/O ports");
	interleaved = on;
}

void start_budget(double timeout_seconds)
{
	began = monotonic_ns();
	timeout = timeout_seconds;
}

double instructions_of_children(void)
{
	struct rusage used;

	getrusage(RUSAGE_CHILDREN, &used);
	return (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1e9 +
	       (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) * 1e3;
}

bool budget_is_spent(const struct run *run, unsigned int taken)
{
	unsigned int doublings = taken / FIRST_DOUBLING;
	double growth = taken == FEWEST_RUNS ? (double)FIRST_DOUBLING / FEWEST_RUNS : 2;
	double part = interleaved ? PART_IF_INTERLEAVED : PART_OF_THE_TIMEOUT;

	if (taken != FEWEST_RUNS && (taken % FIRST_DOUBLING || doublings & (doublings - 1)))
		return false;
	return growth * instructions_of_children() > timeout * INSTRUCTIONS_A_SECOND ||
	       growth * (double)(monotonic_ns() - began) > timeout * 1e9 / part;
}
