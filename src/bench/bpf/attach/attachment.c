#include "attachment.h"

#include <dirent.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../system/environment.h"
#include "kind.h"

enum { CHANNEL = 3, LONGEST_REPORT = 16384 };

static pid_t holder;
static int channel = -1;
/* Shared with the holder: how it ended, and what a benchmark reads to count the firings. */
static struct measurement *state;

/* What the programs and links among this process's descriptors say of themselves. */
struct survey {
	struct firing_source source;
	uint64_t missed;
	bool tells_misses;
};

static void survey_program(int fd, struct survey *found)
{
	struct bpf_prog_info info = { 0 };
	uint32_t size = sizeof(info);

	check(bpf_obj_get_info_by_fd(fd, &info, &size), "asking about a BPF program");
	found->missed += info.recursion_misses;
	if (found->source.program_count < MOST_ATTACHED_PROGRAMS)
		found->source.programs[found->source.program_count] = info.id;
	found->source.program_count++;
}

static void survey_link(int fd, struct survey *found)
{
	/* struct bpf_link_info of Linux 6.7, which is when misses were first counted in full. */
	struct {
		uint32_t type, id, program, gap, event_type, second_gap;
		uint64_t third_gap, of_many, address, of_one;
	} info = { 0 };
	enum { KPROBE = 3, KRETPROBE = 4 };
	uint32_t size = sizeof(info);

	if (bpf_obj_get_info_by_fd(fd, &info, &size) || size < sizeof(info))
		return;
	found->tells_misses = true;
	if (info.type == BPF_LINK_TYPE_KPROBE_MULTI)
		found->missed += info.of_many;
	else if (info.type == BPF_LINK_TYPE_PERF_EVENT &&
		 (info.event_type == KPROBE || info.event_type == KRETPROBE))
		found->missed += info.of_one;
}

static struct survey survey(void)
{
	DIR *descriptors = opendir("/proc/self/fd");
	struct survey found = { 0 };

	if (!descriptors)
		fail("cannot list /proc/self/fd: %s", strerror(errno));
	for (const struct dirent *entry; (entry = readdir(descriptors));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		char kind[32] = "";

		if (readlinkat(dirfd(descriptors), entry->d_name, kind, sizeof(kind) - 1) < 0)
			continue;
		if (!strcmp(kind, "anon_inode:bpf-prog"))
			survey_program(fd, &found);
		else if (!strcmp(kind, "anon_inode:bpf_link"))
			survey_link(fd, &found);
	}
	closedir(descriptors);
	return found;
}

/*
 * Under icount the clock skips over waits, so it gives no cost. There the step is the one sample
 * of an external benchmark, which the plugin counts. A pause keeps its markers in separate blocks.
 */
static void measure(enum clock_kind clock, const char *name, void (*step)(void), json_t *report)
{
	struct run run = { .clock = clock, .batch = 1 };
	uint64_t began;

	MARK(MARK_BENCHMARK);
	settle(clock, SETTLE_BRIEFLY);
	MARK(MARK_EXTERNAL);
	settle(clock, 1);
	MARK(MARK_READY);
	name_samples(&run, name);
	number_sample(&run, 0);
	began = monotonic_ns();
	TIMED(&run)
		step();
	if (clock != CLOCK_KIND_ICOUNT)
		json_object_set_new(report, "cost",
				    json_pack("{s:I s:s}", "value",
					      (json_int_t)(monotonic_ns() - began), "unit", "ns"));
	settle(clock, 1);
	MARK(MARK_SAMPLED);
}

static void send_report(const json_t *report)
{
	static char text[LONGEST_REPORT];
	size_t length = json_dumpb(report, text, sizeof(text), JSON_COMPACT);

	if (!length || length > sizeof(text))
		fail("the report is too long; name fewer patterns");
	check(libc(send(CHANNEL, text, length, MSG_NOSIGNAL)), "send");
}

static struct survey look(const struct attach_kind *kind, int number, uint64_t missed[LOOKS])
{
	struct survey found = survey();

	missed[number] = found.missed;
	if (kind->look)
		kind->look(number);
	return found;
}

static _Noreturn void hold(const struct harness *harness)
{
	static const struct attach_kind *const kinds[] = { &attach_probe, &attach_object,
							   &attach_scenario };
	const struct attach_kind *const *choice = kinds, *kind;
	json_t *wanted = harness->job->attach, *report = json_object();
	uint64_t missed[LOOKS];
	uint32_t map;

	while (*choice != &attach_scenario && !json_object_get(wanted, (*choice)->key))
		choice++;
	kind = *choice;
	need_bpf();
	kind->prepare(harness, json_object_get(wanted, kind->key));
	measure(harness->clock.kind, "(attach)", kind->attach, report);
	map = kind->attached(harness, report);
	state->firings = look(kind, 0, missed).source;
	state->firings.map = map;
	send_report(report);

	if (kind->serve)
		kind->serve(CHANNEL);
	while (poll(&(struct pollfd){ CHANNEL, POLLIN, 0 }, 1, -1) < 0)
		;
	json_object_clear(report);
	look(kind, 1, missed);
	if (look(kind, 2, missed).tells_misses)
		json_object_set_new(report, "missed", json_integer(between_looks(missed)));
	measure(harness->clock.kind, "(detach)", kind->detach, report);
	if (kind->detached)
		kind->detached(report);
	send_report(report);
	_exit(0);
}

/* Returns the holder's next report, or else why it ended. */
static json_t *receive_report(void)
{
	static char text[LONGEST_REPORT];
	ssize_t length = TEMP_FAILURE_RETRY(recv(channel, text, sizeof(text), 0));
	json_t *report = length > 0 ? json_loadb(text, (size_t)length, 0, NULL) : NULL;
	int how = 0;

	MARK(MARK_DONE);
	if (report)
		return report;
	kill(holder, SIGKILL);
	waitpid(holder, &how, 0);
	holder = 0;
	if (state->status == STATUS_RUNNING) {
		state->status = STATUS_FAILED;
		snprintf(state->reason, sizeof(state->reason),
			 "the process that held the programs ended early: %s",
			 WIFSIGNALED(how) ? strsignal(WTERMSIG(how)) : "it exited");
	}
	return json_pack("{s:s s:o}", "status",
			 state->status == STATUS_SKIPPED ? "skipped" : "failed", "reason",
			 json_text(state->reason));
}

void attachment_begin(struct harness *harness)
{
	pid_t parent = getpid();
	int ends[2];

	if (!harness->job->attach)
		return;
	state = mmap(NULL, sizeof(*state), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	if (state == MAP_FAILED || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) ||
	    (holder = fork()) < 0)
		die("cannot start the process that holds BPF programs: %s", strerror(errno));
	if (!holder) {
		/* fail() and skip() end the whole process group. */
		if (setpgid(0, 0) || prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent ||
		    dup2(ends[1], CHANNEL) < 0)
			_exit(1);
		closefrom(CHANNEL + 1);
		measurement = state;
		hold(harness);
	}
	close(ends[1]);
	channel = ends[0];
	harness->attached = receive_report();
}

json_t *attachment_end(void)
{
	json_t *report;

	if (!holder)
		return NULL;
	shutdown(channel, SHUT_WR);
	report = receive_report();
	if (holder)
		waitpid(holder, NULL, 0);
	return report;
}

bool attachment_admits(struct measurement *benchmark)
{
	if (!state)
		return true;
	benchmark->firings = state->firings;
	if (holder)
		return true;
	benchmark->status = STATUS_SKIPPED;
	snprintf(benchmark->reason, sizeof(benchmark->reason), "nothing was attached");
	return false;
}

pid_t attachment_holder(void)
{
	return holder;
}
