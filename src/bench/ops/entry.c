/* The cheapest ways into the kernel and back. */
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "../bench.h"

static long pid;
static volatile sig_atomic_t handled;

static void remember_pid(struct run *run)
{
	pid = getpid();
}

static void time_getpid(struct run *run)
{
	long wanted = pid;

	TIMED(run)
		expect(sys(SYS_getpid), wanted, "getpid");
}

BENCHMARK(.name = "getpid", .set = "core", .summary = "The null system call", .revision = 1,
	  .samples = 10000, .count_samples = 512, .shortest_ns = 40, .setup = remember_pid,
	  .sample = time_getpid);

static void time_clock(struct run *run)
{
	struct timespec now;

	/* Through libc on purpose: that is the way into the vDSO. */
	TIMED(run)
		expect(libc(clock_gettime(CLOCK_MONOTONIC, &now)), 0, "clock_gettime");
}

BENCHMARK(.name = "vdso-clock", .set = "extra", .summary = "Read the clock through the vDSO",
	  .revision = 1, .samples = 10000, .count_samples = 512, .shortest_ns = 15,
	  .sample = time_clock);

static void note_signal(int number)
{
	handled = 1;
}

static void install_handler(struct run *run)
{
	struct sigaction action = { .sa_handler = note_signal };

	remember_pid(run);
	check(libc(sigaction(SIGUSR1, &action, NULL)), "sigaction");
}

static void time_signal(struct run *run)
{
	handled = 0;
	TIMED(run)
		expect(sys(SYS_tgkill, pid, pid, SIGUSR1), 0, "tgkill");
	if (!handled)
		fail("the signal was not delivered");
}

BENCHMARK(.name = "signal", .set = "extra", .summary = "Send a signal to oneself and handle it",
	  .revision = 1, .samples = 10000, .count_samples = 512, .shortest_ns = 600,
	  .setup = install_handler, .sample = time_signal);
