/* Benchmarks that misbehave, or whose cost is known, for testing the harness and the plugin. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../../src/bench/bench.h"
#include "../../src/bench/system/sysfile.h"

#define FAULTY(suffix, function)                                                     \
	BENCHMARK(.name = "test-" suffix, .set = "test", .summary = "For the tests", \
		  .revision = 1, .samples = 20, .count_samples = 4, .sample = (function))

static void crash(struct run *run)
{
	scratch_name();
	raise(SIGSEGV);
}
FAULTY("crash", crash);

static void wait_for_ever(void)
{
	pause();
}

static void hang(struct run *run)
{
	scratch_name();
	start_partner(wait_for_ever);
	wait_for_ever();
}
FAULTY("hang", hang);

static void bad_descriptor(struct run *run)
{
	TIMED(run)
		put_byte(-1);
}
FAULTY("error", bad_descriptor);

static void short_count(struct run *run)
{
	int fd = scratch_file(1);
	char bytes[2];

	TIMED(run)
		expect(sys(SYS_pread64, fd, bytes, 2, 0), 2, "pread");
}
FAULTY("short", short_count);

static void meddle(struct run *run)
{
	struct rlimit few = { 9, 9 };
	cpu_set_t all;

	memset(&all, 0xff, sizeof(all));
	check(libc(sched_setaffinity(0, sizeof(all), &all)), "sched_setaffinity");
	check(libc(setrlimit(RLIMIT_NOFILE, &few)), "setrlimit");
	check(libc(setpriority(PRIO_PROCESS, 0, 19)), "setpriority");
	check(libc(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 })), "scheduler");
	TIMED(run)
		sys(SYS_getpid);
}
FAULTY("meddle", meddle);

static void expect_untouched(struct run *run)
{
	struct rlimit limit;
	cpu_set_t allowed;

	getrlimit(RLIMIT_NOFILE, &limit);
	sched_getaffinity(0, sizeof(allowed), &allowed);
	if (limit.rlim_max == 9 || getpriority(PRIO_PROCESS, 0) == 19 ||
	    sched_getscheduler(0) == SCHED_BATCH)
		fail("another benchmark's settings leaked");
	if (CPU_COUNT(&allowed) != 1)
		fail("not pinned");
	TIMED(run)
		sys(SYS_getpid);
}
FAULTY("untouched", expect_untouched);

/* Each sample is half as long again as the one before. */
static void never_settle(struct run *run)
{
	static uint64_t ticks = 1000;

	run->start = 1;
	run->stop = run->start + ticks;
	ticks += ticks / 2;
}
FAULTY("noisy", never_settle);

static void panic_guest(struct run *run)
{
	char cmdline[2048];

	sysfile_read("/proc/cmdline", cmdline, sizeof(cmdline));
	if (run->clock != CLOCK_KIND_ICOUNT || !has_word(cmdline, "kerndrift.may_panic"))
		skip("only in a guest booted with kerndrift.may_panic");
	expect(sys(SYS_write, open("/proc/sysrq-trigger", O_WRONLY), "c", 1), 1, "write");
}
FAULTY("panic", panic_guest);

#ifdef __x86_64__
/* 3 + 100 * (7 + 2) + 3 + 1 = 907 instructions, one of them a rep over 64 bytes. */
__asm__(".text\n"
	".globl known_sequence\n"
	".type known_sequence, @function\n"
	"known_sequence:\n"
	"	nop; nop; mov $100, %edx\n"
	"1:	.rept 7; nop; .endr\n"
	"	dec %edx; jnz 1b\n"
	"	mov $64, %ecx; xor %eax, %eax; rep stosb\n"
	"	ret\n");
void known_sequence(char *buffer);

static void run_known_sequence(struct run *run)
{
	static char buffer[64];

	TIMED(run)
		known_sequence(buffer);
}
FAULTY("known", run_known_sequence);
#endif

static void compete(void)
{
	prctl(PR_SET_NAME, "intruder");
	for (;;)
		__asm__ volatile("");
}

static void plant_competitor(struct run *run)
{
	start_partner(compete);
}

static void count_up(struct run *run)
{
	TIMED(run)
		for (volatile int i = 0; i < 20000; i++)
			;
}
BENCHMARK(.name = "test-crowded", .set = "test", .summary = "For the tests", .revision = 1,
	  .samples = 400, .count_samples = 16, .setup = plant_competitor, .sample = count_up);

/* Says in the file `order`, where the harness was started, who samples: Y under seccomp, or N. */
static void sign_in(struct run *run)
{
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/cwd/order", getppid());
	fd = open(path, O_WRONLY | O_APPEND);
	TIMED(run) {
		if (write(fd, prctl(PR_GET_SECCOMP) ? "Y" : "N", 1) == 1)
			usleep(20000);
	}
	close(fd);
}
FAULTY("turns", sign_in);

/*
 * Eight system calls, and now and then more. The boot parameter plant.N=PERIOD,CALLS tells the
 * benchmark test-planted-N how often and how many.
 */
static unsigned long period = 1, planted;

static void read_plant(struct run *run)
{
	char cmdline[2048], *at;

	sysfile_read("/proc/cmdline", cmdline, sizeof(cmdline));
	at = strstr(cmdline, run->data);
	if (at) {
		period = strtoul(at + strlen(run->data), &at, 10);
		planted = strtoul(at + 1, NULL, 10);
	}
}

static void pay_now_and_then(struct run *run)
{
	static unsigned long taken;
	unsigned long calls = 8 + (++taken % period ? 0 : planted);

	TIMED(run)
		for (unsigned long i = 0; i < calls; i++)
			sys(SYS_getpid);
}

#define PLANTED(n)                                                                              \
	BENCHMARK(.name = "test-planted-" #n, .set = "test", .summary = "For the tests",        \
		  .revision = 1, .samples = 320, .count_samples = 320, .data = "plant." #n "=", \
		  .setup = read_plant, .sample = pay_now_and_then)
#define FOUR_PLANTED(n) \
	PLANTED(n##0);  \
	PLANTED(n##1);  \
	PLANTED(n##2);  \
	PLANTED(n##3)
FOUR_PLANTED(a);
FOUR_PLANTED(b);
FOUR_PLANTED(c);
FOUR_PLANTED(d);
