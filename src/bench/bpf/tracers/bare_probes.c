/* What a probe adds to a copy of one byte from /dev/zero to /dev/null. */
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "../../bench.h"
#include "../../harness/child.h"
#include "../probes.h"

static int zero, null;
static struct probe *probe;
static struct probe_counts before, after;
static uint64_t samples, events;

static void attach(struct run *run)
{
	struct probe_error error;

	zero = (int)check(libc(open("/dev/zero", O_RDONLY)), "open /dev/zero");
	null = (int)check(libc(open("/dev/null", O_WRONLY)), "open /dev/null");
	if (!run->data)
		return;
	probe = probe_attach(run->data, PROBE_THIS_THREAD, &error);
	if (!probe)
		(error.lacking ? skip : fail)("%s", error.text);
	check(probe_count(probe, &before), "reading the probe's counts");
}

static void time_copy(struct run *run)
{
	/* A walk of the user stack ends here, not wherever the caller's frame register points. */
	void *volatile *frame = __builtin_frame_address(0);
	void *outer = *frame;
	char byte;

	*frame = NULL;
	/* Through libc, as dd does: the uprobes are on its read(). */
	TIMED(run) {
		expect(libc(read(zero, &byte, 1)), 1, "read");
		expect(libc(write(null, &byte, 1)), 1, "write");
	}
	*frame = outer;
	if (!probe)
		return;
	probe_drain(probe);
	/* Further samples are for the performance counters, whose own reads fire the probe. */
	if (++samples == measurement->warmup + measurement->count) {
		events = samples * run->batch;
		check(probe_count(probe, &after), "reading the probe's counts");
	}
}

static void prove(struct run *run)
{
	uint64_t expected = events * probe_firings_per_read(probe);
	uint64_t firings = after.firings - before.firings, dropped = after.dropped - before.dropped;
	uint64_t recorded = after.recorded - before.recorded;

	tally("firings", (double)firings);
	tally("expected", (double)expected);
	tally("dropped", (double)dropped);
	if (!firings || firings != expected)
		fail("the probe fired %" PRIu64 " times, not %" PRIu64
		     ", and the kernel says it missed %" PRIu64
		     ". Stop other tracers, or use a guest",
		     firings, expected, after.missed - before.missed);
	if (probe_records(probe) && recorded + dropped < events)
		fail("of %" PRIu64 " events, the probe recorded %" PRIu64 " and dropped %" PRIu64,
		     events, recorded, dropped);
}

#define COPY(suffix, text, ...)                                                                \
	BENCHMARK(.name = "probe-" suffix, .set = "probes", .summary = text, .revision = 1,    \
		  .samples = 10000, .count_samples = 512, .shortest_ns = 100, .setup = attach, \
		  .sample = time_copy, __VA_ARGS__)
#define PROBE(kind, text) \
	COPY(kind, text, .data = kind, .control = "probe-control", .verify = prove)

COPY("control", "Copy a byte from /dev/zero to /dev/null");
PROBE("kprobe", "The copy, with a kprobe on vfs_read");
PROBE("kretprobe", "The copy, with a kretprobe on vfs_read");
PROBE("tracepoint-entry", "The copy, tracing sys_enter_read");
PROBE("tracepoint-exit", "The copy, tracing sys_exit_read");
PROBE("uprobe", "The copy, with a uprobe on libc's read");
PROBE("uretprobe", "The copy, with a uretprobe on libc's read");
PROBE("filter", "A kprobe that tests an argument");
PROBE("map", "A kprobe that counts in a map");
PROBE("single-key", "A kprobe that counts by process ID");
PROBE("string-key", "A kprobe that counts by process name");
PROBE("two-keys", "A kprobe that counts by ID and name");
PROBE("kernel-stack", "A kprobe that counts by kernel stack");
PROBE("user-stack", "A kprobe that counts by user stack");
PROBE("histogram", "A kprobe with a histogram of sizes");
PROBE("timing", "A kprobe and a kretprobe that time each call");
PROBE("multiple", "A kprobe with a histogram by both stacks");
PROBE("per-event", "A kprobe that sends each event to user space");
PROBE("fentry", "The copy, with fentry on vfs_read");
PROBE("fexit", "The copy, with fexit on vfs_read");
PROBE("raw-tracepoint", "The copy, with a raw tracepoint on sys_enter");
