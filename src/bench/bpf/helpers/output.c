/* The helpers that send data to userspace. This process reads it between the samples. */
#include <linux/perf_event.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>

#include "pricing.h"

enum { RING = 4 * PAGE, BAD_FLAGS = 1 << 10 };

static struct perf_event_mmap_page *perf_ring;
static volatile unsigned long *consumed, *produced;

static void *shared(int fd, long bytes, int protection, long offset)
{
	return (void *)check(sys(SYS_mmap, 0, bytes, protection, MAP_SHARED, fd, offset), "mmap");
}

static void shorten(void)
{
	trial.block->size -= trial.block->size > 1;
}

static void setup_perf(void)
{
	struct perf_event_attr output = { .type = PERF_TYPE_SOFTWARE,
					  .size = sizeof(output),
					  .config = PERF_COUNT_SW_BPF_OUTPUT,
					  .sample_type = PERF_SAMPLE_RAW,
					  .sample_period = 1,
					  .wakeup_events = 1 };
	int cpu = sched_getcpu();
	int event =
		(int)check(sys(SYS_perf_event_open, &output, -1, cpu, -1, 0), "perf_event_open");

	perf_ring = shared(event, PAGE + RING, PROT_READ | PROT_WRITE, 0);
	trial.map = make_map(BPF_MAP_TYPE_PERF_EVENT_ARRAY, 4, 4, cpu + 1, 0);
	check(bpf_map_update_elem(trial.map, &cpu, &event, BPF_ANY), "storing an event");
}

static void perf_path(int path)
{
	/* After a full ring, the next call also writes a record of the loss. */
	bool full = path == 2 || path == 4;

	let_deferred_work_pass();
	perf_ring->data_tail = perf_ring->data_head - (full ? RING - 1 : 0);
	set_register(3, path == 1 ? -1 : (long)BPF_F_CURRENT_CPU);
	if (path == 3)
		shorten();
	returns(path == 1 ? -EINVAL : full ? -ENOSPC : 0);
}

static const struct subject perf_output = { .hook = &hook_run,
					    .call = { BPF_FUNC_perf_event_output,
						      { CONTEXT, MAP, SCALAR, BUFFER, SIZE } },
					    .setup = setup_perf,
					    .path = perf_path };
PRICE_FROM_8("perf_event_output", "Write to a perf buffer and wake its reader", run, &perf_output);

static void setup_ring(void)
{
	trial.map = make_map(BPF_MAP_TYPE_RINGBUF, 0, 0, RING, 0);
	consumed = shared(trial.map, PAGE, PROT_READ | PROT_WRITE, 0);
	produced = shared(trial.map, PAGE, PROT_READ, PAGE);
}

/* A reader that has caught up is woken by the next record. */
static void read_ring(bool full)
{
	let_deferred_work_pass();
	*consumed = *produced - (full ? RING - 8 : 0);
}

static void ring_path(int path)
{
	read_ring(path == 2);
	set_register(4, path == 1 ? BAD_FLAGS : path == 4 ? BPF_RB_NO_WAKEUP : 0);
	if (path == 3)
		shorten();
	returns(path == 1 ? -EINVAL : path == 2 ? -EAGAIN : 0);
}

static const struct subject ring_output = { .hook = &hook_run,
					    .call = { BPF_FUNC_ringbuf_output,
						      { MAP, BUFFER, SIZE } },
					    .setup = setup_ring,
					    .path = ring_path };
PRICE_FROM_8("ringbuf_output", "Copy to a ring buffer and wake its reader", run, &ring_output);

/* The row's variety ends the reservation, with the flags meant for r4. Leaves 1 if there was one.
 */
static void emit_release(void)
{
	emit(BPF_JMP | BPF_JEQ, 0, 0, 4, 0);
	emit(MOVE, 1, 0, 0, 0);
	emit(LOAD, 2, R_BLOCK, offsetof(struct block, scalar[3]), 0);
	emit_helper(trial.row->variety);
	emit(SET, 0, 0, 0, 1);
}

static void reserve_path(int path)
{
	read_ring(path == 2);
	set_register(3, path == 1 ? BAD_FLAGS : 0);
	set_register(4, BPF_RB_NO_WAKEUP);
	returns(path != 1 && path != 2);
}

static void release_path(int path)
{
	read_ring(false);
	set_register(4, path == 1 ? BPF_RB_NO_WAKEUP : path == 2 ? BPF_RB_FORCE_WAKEUP : 0);
	returns(1);
}

static void quiet_path(int path)
{
	reserve_path(0);
}

#define RESERVING(path_)                            \
	&(const struct subject)                     \
	{                                           \
		.hook = &hook_run,                  \
		.call = { BPF_FUNC_ringbuf_reserve, \
			  { MAP, FIXED_SIZE },      \
			  .fixed_size = 64,         \
			  .after = emit_release },  \
		.setup = setup_ring, .path = path_  \
	}

/* The verifier demands a release, so the cheapest is part of a reservation's price. */
PRICE("ringbuf_reserve", "Reserve a record and drop it", run, RESERVING(reserve_path),
      .variety = BPF_FUNC_ringbuf_discard);
PRICED("none.reserve", "Reserve a record and drop it, waking nobody", NULL, false,
       RESERVING(quiet_path), .variety = BPF_FUNC_ringbuf_discard);
PRICE("ringbuf_submit", "Submit a record and wake the reader", reserve, RESERVING(release_path),
      .variety = BPF_FUNC_ringbuf_submit);
PRICE("ringbuf_discard", "Drop a record and wake the reader", reserve, RESERVING(release_path),
      .variety = BPF_FUNC_ringbuf_discard);

static void setup_printk(void)
{
	need_guest("writes to the machine's trace buffer");
	strcpy(trial.block->source, "fifteen-letters");
}

/* Up to three conversions of the longest values, spread over a format of the row's size. */
static void printk_path(int path)
{
	static const char *const conversions[] = { "%d", "%!", "", "%ld", "%lx", "%p", "%s" };
	const char *conversion = conversions[path < 7 ? path : 0];
	long room = trial.block->size - 1, width = (long)strlen(conversion), value = LONG_MIN + 1;
	/* Older kernels take only one string, and need a space after a string or a pointer. */
	long count = path == 6 ? 1 : room / (width + 1) < 3 ? room / (width + 1) : 3;
	char *format = trial.block->buffer;

	memset(format, ' ', room);
	format[room] = '\0';
	for (long i = 0; i < count; i++)
		memcpy(format + i * (room / count) + (path == 1 ? 0 : room / count > width + 1),
		       conversion, width);
	if (path == 5 || path == 6)
		value = trial.block->self + (long)offsetof(struct block, source);
	for (int number = 3; number <= 5; number++)
		set_register(number, path && path < 7 ? value : 1000);
	if (path == 1)
		returns(-EINVAL);
	else
		returns_between(1, 2 * LARGEST);
}

static const struct subject printk = { .hook = &hook_run,
				       .call = { BPF_FUNC_trace_printk, { BUFFER, SIZE } },
				       .setup = setup_printk,
				       .path = printk_path };
PRICE_FROM_8("trace_printk", "Format a line into the trace buffer", run, &printk);
