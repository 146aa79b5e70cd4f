/*
 * All that a benchmark needs. A file declares one with BENCHMARK(). The build finds those under
 * src/bench, and `kerndrift run --bench FILE.c` compiles any other, which includes this header as
 * <kerndrift/bench.h>.
 *
 * Each benchmark has a freshly executed process of its own, so it keeps its state in static
 * variables and has nothing to clean up: its exit releases everything.
 */
#ifndef KERNDRIFT_BENCH_H
#define KERNDRIFT_BENCH_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "measure/clock.h"
#include "src/metrics.h"
#include "system/sys.h"

/* Sizes are stated in pages of 4 KiB, as in the paper. */
#define PAGE 4096L
/* What one page table maps. */
#define PAGE_TABLE (512 * PAGE)

#define METRIC_CONSTANT(constant, ...) METRIC_##constant,
enum metric { HARNESS_METRICS(METRIC_CONSTANT) };

/* What one worker of a SCALING benchmark keeps for itself. Its threads share static variables. */
struct worker {
	unsigned int number; /* from 0 */
	int fd, other_fd;
	char *memory;
	long at;
	/* For a file of its own in the working directory, which the harness removes. */
	char name[8];
};

struct run {
	long size;	    /* in the benchmark's size_unit */
	unsigned int batch; /* operations in one sample */
	enum clock_kind clock;
	uint64_t start, stop;
	/* While a performance counter is being measured: how to read it, and a sample's share. */
	uint64_t (*counter)(void);
	uint64_t counted;
	const void *data; /* the benchmark's own */
	struct worker worker;
};

enum workers_form { FORM_ALONE, FORM_PROCESSES, FORM_THREADS };

struct benchmark {
	const char *name;
	const char *set;
	const char *summary;
	/* Raise it with any change that moves the figures. */
	unsigned int revision;

	long size;
	/* In place of `size`: the same default, which is left out of its results. */
	long implied_size;
	const char *size_unit;
	long memory_per_size; /* bytes, so that a guest is given enough */
	long count_size;      /* under icount, if that is smaller */
	bool two_cpus;
	bool timed_only;	/* what its second CPU does to it shows only in time */
	enum workers_form form; /* of its workers */
	bool frees_pages; /* `size` of them, at a cost that earlier bulk allocations can change */

	unsigned int samples; /* when timed */
	/* Under icount. With 320, a cost that one operation in 64 pays is met five times. */
	unsigned int count_samples;
	/* A lower bound on its duration, if the TIMED statement may be repeated back to back. */
	unsigned int shortest_ns;

	unsigned int seconds; /* its time-out, if a minute is too short */

	/*
	 * It runs other programs (external.h), of which only the kernel's work is counted. One
	 * sample is `size` operations.
	 */
	bool external;
	bool counts_userspace; /* of those programs too */
	/* The files that it needs, as PACKAGE:PATH in Debian; after the word sid, in sid. */
	const char *programs;

	/* The benchmark that does the same work without the thing whose cost this one shows. */
	const char *control;
	/* It fetches much, takes long or is one of very many, so `all` leaves it out. */
	bool only_by_name;
	/* For benchmarks that share their functions. It reaches them as run->data. */
	const void *data;

	/* With workers: makes what they have in common. Then each runs `setup` on its own CPU. */
	void (*share)(struct run *run);
	void (*setup)(struct run *run);
	/* Holds one TIMED statement, or else calls sample_start() and sets run->stop. */
	void (*sample)(struct run *run);
	/* In place of that, where another program marks the samples. Returns how many it took. */
	unsigned int (*take_all)(struct run *run);
	/* After the last sample: fails the benchmark unless it did what it claims. */
	void (*verify)(struct run *run);
};

#define BENCHMARK(...) BENCHMARK_NUMBERED(__COUNTER__, __VA_ARGS__)
#define BENCHMARK_NUMBERED(n, ...) BENCHMARK_DEFINE(n, __VA_ARGS__)
#define BENCHMARK_DEFINE(n, ...)                                       \
	static const struct benchmark benchmark_##n = { __VA_ARGS__ }; \
	static const struct benchmark *const entry_##n                 \
		__attribute__((used, section("benchmarks"))) = &benchmark_##n

/*
 * Declares OPERATION-processes and OPERATION-threads, in which a worker on each of several CPUs
 * repeats the TIMED statement. `count_samples` is for each worker.
 */
#define SCALING(operation, ...)                                            \
	SCALING_FORM(operation "-processes", FORM_PROCESSES, __VA_ARGS__); \
	SCALING_FORM(operation "-threads", FORM_THREADS, __VA_ARGS__)
#define SCALING_FORM(label, workers, ...) \
	BENCHMARK(.name = label, .set = "scaling", .form = workers, .samples = 480, __VA_ARGS__)

static inline __attribute__((always_inline)) unsigned int sample_start(struct run *run)
{
	if (__builtin_expect(!!run->counter, 0))
		run->counted = run->counter();
	run->start = clock_read(run->clock, MARK_START);
	return run->batch;
}

static inline __attribute__((always_inline)) uint64_t sample_stop(struct run *run)
{
	uint64_t now = clock_read(run->clock, MARK_STOP);

	if (__builtin_expect(!!run->counter, 0))
		run->counted = run->counter() - run->counted;
	return now;
}

/* Time the statement that follows. */
#define TIMED(run)                                   \
	for (unsigned int left_ = sample_start(run); \
	     left_ || ((run)->stop = sample_stop(run), false); left_--)

/* End the benchmark, from any of its processes. `reason` is shown to the user. */
_Noreturn void fail(const char *reason, ...) __attribute__((cold, format(printf, 1, 2)));
_Noreturn void skip(const char *reason, ...) __attribute__((cold, format(printf, 1, 2)));
_Noreturn void fail_call(const char *call, long got, long wanted) __attribute__((cold));

/* Add to a count that is kept with the result, such as a probe's firings. */
void tally(const char *name, double amount);

/* For calls that return a negative errno: fail on that, else pass the result on. */
static inline long check(long got, const char *call)
{
	if (got < 0)
		fail_call(call, got, 0);
	return got;
}

/* Fail on anything but `wanted`, so that a short count never becomes a fast timing. */
static inline void expect(long got, long wanted, const char *call)
{
	if (got != wanted)
		fail_call(call, got, wanted);
}

/* Turn the result of a libc call into the convention of sys(). */
static inline long libc(long got)
{
	return got < 0 ? -errno : got;
}

/* An unnamed file of `bytes` written bytes, on the file system under test. */
int scratch_file(long bytes);
/* The name of an empty file in the working directory, which the harness removes. */
const char *scratch_name(void);
/* Writable memory whose pages are all present. */
char *touched_memory(long bytes);
/*
 * A fixed, unmapped address in a page table that stays allocated. Elsewhere the cost of a fault
 * or an munmap depends on how many page-table levels its neighbours happen to keep alive.
 */
char *anchored_address(void);
/* The same for a worker, in a page table of its own. */
char *anchored_address_of(unsigned int worker);
/* Make room for `count` more descriptors, or skip. */
void need_descriptors(long count);

/* Run `work` in a second process, on the same CPU, until the benchmark ends. */
void start_partner(void (*work)(void));
/* Move the calling thread to the second CPU of a two_cpus benchmark. */
void move_to_other_cpu(void);
/* Keep that CPU busy in a thread that does nothing else, whenever samples are taken. */
void start_spinner(void);

/* Pass one byte through a pipe or socket. */
static inline void put_byte(int fd)
{
	expect(sys(SYS_write, fd, "x", 1), 1, "write");
}

static inline void get_byte(int fd)
{
	char byte;

	expect(sys(SYS_read, fd, &byte, 1), 1, "read");
}

#endif
