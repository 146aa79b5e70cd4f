/* Handing the CPU, or a wake-up, to another process. */
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../bench.h"

static int there[2], back[2];
static char *message;
static volatile int *turn;

enum { OURS, PARTNERS };

static void make_pipes(struct run *run)
{
	check(libc(pipe(there)), "pipe");
	check(libc(pipe(back)), "pipe");
}

static void echo(void)
{
	get_byte(there[0]);
	put_byte(back[1]);
}

static void start_echo(struct run *run)
{
	make_pipes(run);
	start_partner(echo);
}

static void time_round_trip(struct run *run)
{
	TIMED(run) {
		put_byte(there[1]);
		get_byte(back[0]);
	}
}

BENCHMARK(.name = "context-switch", .set = "core",
	  .summary = "One byte there and back through two pipes: two switches", .revision = 1,
	  .samples = 10000, .count_samples = 512, .setup = start_echo, .sample = time_round_trip);

static void echo_from_other_cpu(void)
{
	move_to_other_cpu();
	for (;;)
		echo();
}

static void start_remote_echo(struct run *run)
{
	make_pipes(run);
	start_partner(echo_from_other_cpu);
}

BENCHMARK(.name = "cross-cpu-wakeup", .set = "extra",
	  .summary = "The same round trip between two CPUs: two wake-ups", .revision = 1,
	  .two_cpus = true, .samples = 5000, .count_samples = 512, .setup = start_remote_echo,
	  .sample = time_round_trip);

static void make_roomy_pipe(struct run *run)
{
	make_pipes(run);
	if (run->size == 1)
		return;
	if (fcntl(there[1], F_GETPIPE_SZ) < run->size &&
	    fcntl(there[1], F_SETPIPE_SZ, run->size) < 0)
		fail("a pipe cannot hold %ld bytes here. Choose a smaller --size", run->size);
	message = touched_memory(run->size);
}

static void time_pipe(struct run *run)
{
	long bytes = run->size;

	if (bytes == 1)
		TIMED(run) {
			put_byte(there[1]);
			get_byte(there[0]);
		}
	else
		TIMED(run) {
			expect(sys(SYS_write, there[1], message, bytes), bytes, "write");
			expect(sys(SYS_read, there[0], message, bytes), bytes, "read");
		}
}

BENCHMARK(.name = "pipe", .set = "extra", .summary = "Write a byte to a pipe and read it back",
	  .revision = 1, .samples = 10000, .count_samples = 512, .shortest_ns = 200,
	  .implied_size = 1, .size_unit = "bytes", .memory_per_size = 2, .setup = make_roomy_pipe,
	  .sample = time_pipe);

static inline void hand_over(int from, int to)
{
	*turn = to;
	check(sys(SYS_futex, turn, FUTEX_WAKE, 1), "futex");
	while (*turn != from) {
		long woken = sys(SYS_futex, turn, FUTEX_WAIT, to, 0);

		if (woken != -EAGAIN)
			check(woken, "futex");
	}
}

static void hand_back(void)
{
	hand_over(PARTNERS, OURS);
}

static void start_futex_partner(struct run *run)
{
	turn = (int *)check(
		sys(SYS_mmap, 0, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
		"mmap");
	start_partner(hand_back);
	/* The partner's first turn only brings it to its wait. */
	hand_over(OURS, PARTNERS);
}

static void time_futex(struct run *run)
{
	TIMED(run)
		hand_over(OURS, PARTNERS);
}

BENCHMARK(.name = "futex", .set = "extra", .summary = "Wake a process by futex and be woken by it",
	  .revision = 1, .samples = 10000, .count_samples = 512, .setup = start_futex_partner,
	  .sample = time_futex);

static void time_yield(struct run *run)
{
	TIMED(run)
		expect(sys(SYS_sched_yield), 0, "sched_yield");
}

BENCHMARK(.name = "yield", .set = "extra", .summary = "Yield with nothing else to run",
	  .revision = 1, .samples = 10000, .count_samples = 512, .shortest_ns = 200,
	  .sample = time_yield);
