/* Taking the samples of pricing.h. */
#include "pricing.h"

#include <poll.h>
#include <sched.h>
#include <sys/resource.h>

#include "../../measure/kbest.h"

/* The middle one of these is a timed sample, so that it takes two interrupts to spoil it. */
enum { ATTEMPTS = 3 };
enum { MOST_IDLE = 256 };

struct trial trial;
static int cpu;
static uint64_t idle[MOST_IDLE];
static unsigned int taken;

void let_deferred_work_pass(void)
{
	enum { LONGER_THAN_A_TICK = 11 };

	if (trial.counted)
		poll(NULL, 0, LONGER_THAN_A_TICK);
}

void setup_price(struct run *run)
{
	const struct row *row = run->data;
	const struct subject *subject = row->subject;

	libbpf_set_print(NULL);
	/* Otherwise libbpf probes the kernel with a program, in every process. */
	libbpf_set_memlock_rlim(0);
	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
	cpu = sched_getcpu();
	trial.row = row;
	trial.counted = run->clock == CLOCK_KIND_ICOUNT;
	/* Only a test run takes the same instructions every time. */
	trial.rounds = trial.counted && subject->hook == &hook_run ? 1 : MOST_ROUNDS;
	trial.divisor = subject->call.once ? 1 : trial.rounds;
	make_block();
	if (subject->setup)
		subject->setup();
	if (!trial.program)
		trial.program = load_call(&subject->call, trial.map);
	if (subject->hook == &hook_run) {
		/* It is not armed, and only says where the block is. */
		hook_run.fire(run);
	}
}

static void check_results(const struct call *call, int path)
{
	/* Before 6.4, some helpers' negative results are not extended to 64 bits. */
	bool narrow = trial.least < 0 && trial.least > -PAGE;

	if (trial.block->armed != -1)
		fail("the program did not run");
	for (int round = 0; call->helper && round < (call->once ? 1 : trial.rounds); round++) {
		long got = narrow ? (int)trial.block->result[round] : trial.block->result[round];

		if (got < trial.least || got > trial.most)
			fail("on path %d the helper returned %ld, not %ld to %ld", path, got,
			     trial.least, trial.most);
	}
}

static uint64_t attempt(struct run *run, int path)
{
	const struct subject *subject = trial.row->subject;
	static int attached;

	trial.block->size = trial.row->size;
	returns(0);
	if (subject->path)
		subject->path(path);
	if (subject->hook->attach && attached != trial.program)
		subject->hook->attach(attached = trial.program);
	if (subject->hook != &hook_sockops)
		trial.block->armed = cpu;
	if (subject->hook->ready)
		subject->hook->ready();
	subject->hook->fire(run);
	check_results(&subject->call, path);
	if (subject->check)
		subject->check();
	return run->stop - run->start;
}

/* A machine's speed drifts between this process and the control's by more than a call takes. */
static uint64_t run_unarmed(struct run *run)
{
	const struct hook *hook = trial.row->subject->hook;

	if (hook->ready)
		hook->ready();
	trial.block->armed = -1;
	hook->fire(run);
	return run->stop - run->start;
}

void sample_price(struct run *run)
{
	int path = (int)(taken++ % PATHS), attempts = trial.counted ? 1 : ATTEMPTS;
	uint64_t lengths[ATTEMPTS];

	for (int i = 0; i < attempts; i++)
		lengths[i] = attempt(run, path);
	if (!trial.counted)
		idle[(taken - 1) % MOST_IDLE] = run_unarmed(run);
	sort_samples(lengths, attempts);
	run->stop = run->start + lengths[attempts / 2];
}

void verify_price(struct run *run)
{
	size_t kept = taken < MOST_IDLE ? taken : MOST_IDLE, quartile = kept / 4;

	tally("repeats", trial.divisor);
	if (trial.counted)
		return;
	sort_samples(idle, kept);
	tally("unarmed_ticks", (double)idle[quartile]);
}
