/* What a benchmark's process does besides sampling, where the clock counts instructions. */
#ifndef KERNDRIFT_COUNTING_H
#define KERNDRIFT_COUNTING_H

#include "../bench.h"

enum {
	/* For RCU callbacks and work queues. */
	SETTLE_BRIEFLY = 200,
	/* Some of the kernel's hooks, such as those of perf, outlast their last user by a second.
	 */
	SETTLE_HOOKS = 1500,
	/* For all that the samples have deferred. kfree_rcu() holds its batches for up to 5 s. */
	SETTLE_DEFERRED = 6000,
	/* A kernel goes on with its boot for a second or two after starting init. */
	SETTLE_AFTER_BOOT = 2000,
	/* Per-CPU page lists grow with bulk allocation, and shrink by an eighth each second. */
	SETTLE_PAGE_LISTS = 75000,
};

/* Let the kernel finish earlier work. Only under icount, where idle time passes at once. */
void settle(enum clock_kind clock, unsigned int milliseconds);

/* Take from the per-CPU page lists what earlier benchmarks left there. For a guest only. */
void empty_page_lists(void);

/*
 * The tick is left out of a count, but what follows from it cannot always be. So samples start just
 * after one, and the short ones are all over before the next.
 */
void await_tick(enum clock_kind clock);

/* One round of a loop in which a task waits for its turn. The plugin leaves that task out. */
static inline void stand_by(void)
{
	MARK(MARK_BYSTANDER);
	cpu_relax();
}

/*
 * QEMU runs one CPU until its next timer is due, often for milliseconds. While this is on, a timer
 * that raises no interrupt makes the CPUs alternate every few thousand instructions.
 */
void interleave_cpus(bool on);

/* Of those that were waited for. Under icount, a nanosecond of CPU time is an instruction. */
double instructions_of_children(void);

/* For a command, whose length nobody declares: whether more runs would take too long to emulate. */
void start_budget(double timeout_seconds);
bool budget_is_spent(const struct run *run, unsigned int taken);

#endif
