/*
 * A one-byte copy under a real tracer, and the proof that it was traced.
 *
 * The scripts hold no counter for the proof, since that would be most of what the cheapest ones
 * cost. The kernel counts the runs of the tracer's BPF programs instead, in one pass of the copy
 * before the samples and one after, and not in between.
 */
#include "tracer.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../harness/child.h"
#include "../loader.h"

enum {
	PROOF_EVENTS = 100,
	MOST_PROGRAMS = 16,
	/* Events that may wait to be printed, well within either tracer's buffer. */
	BACKLOG = 512,
	POLL_MS = 10,
	PRINTING_MS = 3000,
};

static const struct experiment *experiment;
static struct process process;
static int zero, null, programs[MOST_PROGRAMS], program_count;
static long events, events_awaited, recorded;
static bool ready;

static __attribute__((noinline)) void time_copy(struct run *run)
{
	/* A walk of the user stack ends here, not wherever the caller's frame register points. */
	void *volatile *frame = __builtin_frame_address(0);
	void *outer = *frame;
	char byte;

	*frame = NULL;
	/* Through libc, as dd does: the user probes are on its read(). */
	TIMED(run) {
		expect(libc(read(zero, &byte, 1)), 1, "read");
		expect(libc(write(null, &byte, 1)), 1, "write");
	}
	*frame = outer;
	events += run->batch;
}

void need_kernel_file(const char *path, const char *what)
{
	if (access(path, F_OK))
		skip("needs %s, but there is no %s", what, path);
}

static void need_hook(enum hook hook)
{
	need_kernel_file("/sys/kernel/tracing/events", "tracefs to be mounted");
	if (hook == KERNEL_FUNCTION)
		need_kernel_file("/sys/kernel/tracing/kprobe_events", "a kernel with kprobes");
	if (hook == SYSTEM_CALL)
		need_kernel_file("/sys/kernel/tracing/events/syscalls", "system call tracepoints");
	if (hook == USER_FUNCTION)
		need_kernel_file("/sys/kernel/tracing/uprobe_events", "a kernel with uprobes");
}

/* Look at the lines that are new. Mapped, because a read would fire the probes. */
static void take_output(void)
{
	static long taken;
	struct stat file;
	char *text, *end, line[256];
	long size;

	check(libc(fstat(process.log, &file)), "fstat");
	size = file.st_size;
	if (size == taken)
		return;
	text = mmap(NULL, (size_t)size, PROT_READ, MAP_SHARED, process.log, 0);
	if (text == MAP_FAILED)
		fail("mapping the output of %s: %s", process.name, strerror(errno));
	while ((end = memchr(text + taken, '\n', (size_t)(size - taken)))) {
		snprintf(line, sizeof(line), "%.*s", (int)(end + 1 - text - taken), text + taken);
		taken = end + 1 - text;
		ready |= !strcmp(line, READY_LINE);
		if (experiment->output == TOTALS)
			recorded += experiment->tracer->events_in(line);
		else
			recorded += !strcmp(line, EVENT_LINE);
	}
	munmap(text, (size_t)size);
}

/* An event that is dropped costs less, so any such fails the benchmark. */
static void end_tracer(void)
{
	long dropped = 0;

	/* It prints its totals, and takes its probes out of tracefs. */
	interrupt(&process);
	take_output();
	if (experiment->output != SILENT) {
		tally("events", (double)events);
		tally("recorded", (double)recorded);
		dropped = recorded < events ? events - recorded : 0;
	}
	tally("dropped", (double)dropped);
	if (dropped)
		fail("%s dropped %ld of %ld events. Quieten the machine, or use a guest",
		     process.name, dropped, events);
}

static void let_it_print(void)
{
	for (int waited = 0; take_output(), recorded < events; waited += POLL_MS) {
		if (waited >= PRINTING_MS) {
			end_tracer();
			fail("%s held its output back for %d ms", process.name, PRINTING_MS);
		}
		check_alive(&process);
		poll(NULL, 0, POLL_MS);
	}
	events_awaited = events;
}

/* The BPF program that one of the tracer's descriptors is, links to or runs, or else zero. */
static unsigned int program_behind(int folder, const char *descriptor)
{
	char text[1024] = "";
	unsigned int id = 0, length = 0, kind;
	unsigned long long offset, address;
	const char *field;
	int fd;

	if (descriptor[0] == '.')
		return 0;
	/* The file of a perf event does not name its program. */
	if (!bpf_task_fd_query(process.pid, (int)strtol(descriptor, NULL, 10), 0, NULL, &length,
			       &id, &kind, &offset, &address))
		return id;
	fd = openat(folder, descriptor, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return 0;
	field = read(fd, text, sizeof(text) - 1) > 0 ? strstr(text, "prog_id:") : NULL;
	/* That read is in the totals too, where it could stand in for a dropped event. */
	events += experiment->output == TOTALS;
	close(fd);
	return field ? (unsigned int)strtoul(field + strlen("prog_id:"), NULL, 10) : 0;
}

static void find_programs(void)
{
	unsigned int known[MOST_PROGRAMS] = { 0 };
	char path[64];
	DIR *folder;

	snprintf(path, sizeof(path), "/proc/%d/fdinfo", process.pid);
	folder = opendir(path);
	if (!folder)
		fail("cannot list %s: %s", path, strerror(errno));
	for (const struct dirent *entry; (entry = readdir(folder));) {
		unsigned int id = program_behind(dirfd(folder), entry->d_name);
		int at = 0;

		while (at < program_count && known[at] != id)
			at++;
		if (!id || at < program_count)
			continue;
		if (at == MOST_PROGRAMS)
			fail("%s loaded more than %d BPF programs", process.name, MOST_PROGRAMS);
		known[at] = id;
		programs[program_count++] =
			(int)check(bpf_prog_get_fd_by_id(id), "opening the tracer's BPF program");
	}
	closedir(folder);
}

static long runs_of(int program)
{
	struct bpf_prog_info info = { 0 };
	unsigned int size = sizeof(info);

	check(bpf_obj_get_info_by_fd(program, &info, &size), "reading a BPF program's runs");
	return (long)info.run_cnt;
}

/* Other processes fire the probes too, so outside a guest there may be more than expected. */
static void prove_firing(struct run pass)
{
	long before[MOST_PROGRAMS] = { 0 }, firings = 0;
	int counting = bpf_enable_stats(BPF_STATS_RUN_TIME), complete = 0;

	if (counting == -EINVAL)
		skip("this kernel cannot count the runs of BPF programs, as Linux 5.8 and later do");
	check(counting, "counting the runs of BPF programs");
	for (int i = 0; i < program_count; i++)
		before[i] = runs_of(programs[i]);
	pass.batch = PROOF_EVENTS;
	pass.counter = NULL;
	time_copy(&pass);
	for (int i = 0; i < program_count; i++) {
		long runs = runs_of(programs[i]) - before[i];

		firings += runs;
		complete += runs >= PROOF_EVENTS;
	}
	close(counting);
	tally("firings", (double)firings);
	tally("expected", PROOF_EVENTS * experiment->probes);
	if (complete == experiment->probes)
		return;
	interrupt(&process);
	fail("the probes of %s fired %ld times, not %d. Check that the kernel's probes are armed",
	     process.name, firings, PROOF_EVENTS * experiment->probes);
}

void start_tracer(struct run *run)
{
	experiment = run->data;
	programs_folder();
	need_bpf();
	need_hook(experiment->hook);
	zero = (int)check(libc(open("/dev/zero", O_RDONLY | O_CLOEXEC)), "opening /dev/zero");
	null = (int)check(libc(open("/dev/null", O_WRONLY | O_CLOEXEC)), "opening /dev/null");
	process = experiment->tracer->start(experiment);
	while (take_output(), !ready) {
		check_alive(&process);
		poll(NULL, 0, 10 * POLL_MS);
	}
	find_programs();
	/* On a shared CPU the tracer's userspace would otherwise run inside some samples. */
	if (measurement->other_cpu < 0)
		check(libc(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 })),
		      "taking priority over the tracer");
	prove_firing(*run);
}

void time_traced_copy(struct run *run)
{
	time_copy(run);
	if (experiment->output == EVERY_EVENT && events - events_awaited >= BACKLOG)
		let_it_print();
}

void verify_tracer(struct run *run)
{
	prove_firing(*run);
	if (experiment->output == EVERY_EVENT)
		let_it_print();
	end_tracer();
}
