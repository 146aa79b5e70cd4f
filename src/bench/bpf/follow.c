#include "follow.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../trace/region.h"
#include "../system/environment.h"
#include "loader.h"
#include "programs/follow.h"

EMBED_BPF(follow);

enum { BATCH = 1024, KNOWN_NAMES = 1024, RECORD_BYTES = 32, MOST_LINKS = 40 };
/* NTP changes the rate of the kernel's clock, so it is set against the trace's this often. */
enum { SYNCHRONISE_MS = 1000 };

struct lane {
	struct kdt_event events[BATCH];
	size_t count;
	bool switched;
};

static struct {
	struct bpf_object *object;
	struct bpf_link *links[MOST_LINKS];
	size_t link_count;
	struct ring_buffer *ring;
	struct following *shared;
	struct lane *lanes;
	struct kdt_moment begun, before, now;
	uint64_t lost_told;
	pthread_t thread;
	int waiting, stop, period_ms;
	json_t *new_names;
	struct {
		uint32_t task;
		char name[NAME_BYTES];
	} names[KNOWN_NAMES];
} self;

void emit_facts(json_t *facts)
{
	char *text = json_dumps(facts, JSON_COMPACT);

	if (text)
		kdt_emit(KDT_FACTS, 0, text, strlen(text));
	free(text);
	json_decref(facts);
}

/* On the line through the last two moments at which both clocks were read. */
static uint64_t ticks_at(uint64_t ns)
{
	double rate = (double)(self.now.ticks - self.before.ticks) /
		      (double)(self.now.ns - self.before.ns);

	return self.now.ticks + (uint64_t)(int64_t)((double)(int64_t)(ns - self.now.ns) * rate);
}

static void send_lane(unsigned int cpu)
{
	struct lane *lane = &self.lanes[cpu];

	if (lane->count)
		kdt_emit(KDT_EVENTS, cpu, lane->events, lane->count * sizeof(*lane->events));
	lane->count = 0;
}

static void add(unsigned int cpu, uint64_t ticks, uint32_t kind, uint32_t argument)
{
	struct lane *lane = &self.lanes[cpu];

	lane->events[lane->count++] = (struct kdt_event){ ticks, kind, argument };
	if (lane->count == BATCH)
		send_lane(cpu);
}

static void learn_name(uint32_t task, const char *name)
{
	__typeof__(&self.names[0]) known = &self.names[task % KNOWN_NAMES];
	char key[16];

	if (!task || (known->task == task && !strncmp(known->name, name, NAME_BYTES - 1)))
		return;
	known->task = task;
	snprintf(known->name, NAME_BYTES, "%.*s", NAME_BYTES - 1, name);
	snprintf(key, sizeof(key), "%u", task);
	json_object_set_new(self.new_names, key, json_text(known->name));
}

static int take(void *unused, void *bytes, size_t size)
{
	const struct named_event *named = bytes;
	const struct kernel_event *event = bytes;
	unsigned int cpu = event->cpu % kdt_region()->cpus;

	if (size == sizeof(*named))
		learn_name(event->task, named->name);
	if (size == sizeof(*named) && event->kind) {
		learn_name(event->argument, named->next_name);
		/* A CPU's first switch tells who has been running there. */
		if (!self.lanes[cpu].switched)
			add(cpu, self.begun.ticks, KDT_KIND(SCHED, SWITCH), event->task);
		self.lanes[cpu].switched = true;
	}
	if (event->kind)
		add(cpu, ticks_at(event->ns), event->kind, event->argument);
	/* Busy CPUs would keep it here for ever, ever further from the last reading of the clocks.
	 */
	return event->ns > self.now.ns ? -EAGAIN : 0;
}

static void tell_losses(void)
{
	uint64_t since = __atomic_exchange_n(&self.shared->lost_since, 0, __ATOMIC_SEQ_CST);
	uint64_t lost = KDT_LOAD(self.shared->lost) - self.lost_told;

	if (!lost)
		return;
	self.lost_told += lost;
	add(0, since ? ticks_at(since) : self.before.ticks, KDT_KIND(TRACE, LOST), (uint32_t)lost);
	add(0, kdt_moment(CLOCK_MONOTONIC).ticks, KDT_KIND(TRACE, RESUMED), 0);
}

static void drain(void)
{
	self.before = self.now;
	self.now = kdt_moment(CLOCK_MONOTONIC);
	self.new_names = json_object();
	ring_buffer__consume(self.ring);
	KDT_STORE(self.shared->woken, 0);
	tell_losses();
	for (unsigned int cpu = 0; cpu < kdt_region()->cpus; cpu++)
		send_lane(cpu);
	if (json_object_size(self.new_names))
		emit_facts(json_pack("{s:{s:O}}", "names", "task", self.new_names));
	json_decref(self.new_names);
}

static void *keep_draining(void *unused)
{
	struct epoll_event ready = { 0 };

	pthread_setname_np(pthread_self(), "kdt-kernel");
	while (epoll_wait(self.waiting, &ready, 1, self.period_ms) < 1 || !ready.data.u32)
		drain();
	return NULL;
}

static bool is_wanted(const struct bpf_program *program, const json_t *subsystems)
{
	const char *name = bpf_program__name(program);
	const json_t *one;
	size_t index;

	json_array_foreach(subsystems, index, one)
		if (json_string_length(one) == strcspn(name, "_") &&
		    !strncmp(name, json_string_value(one), json_string_length(one)))
			return true;
	return false;
}

static const char *load(const struct follow_options *options)
{
	LIBBPF_OPTS(bpf_object_open_opts, open_options, .object_name = "follow");
	size_t bytes = options->events * RECORD_BYTES;
	struct bpf_program *program;
	struct bpf_map *ring;

	if (access("/sys/kernel/btf/vmlinux", R_OK))
		return "this kernel has no BTF (CONFIG_DEBUG_INFO_BTF)";
	self.object = bpf_object__open_mem(
		bpf_follow_start, (size_t)(bpf_follow_end - bpf_follow_start), &open_options);
	if (!self.object)
		return bpf_warning();
	bpf_object__for_each_program(program, self.object)
		bpf_program__set_autoload(program, is_wanted(program, options->subsystems));
	ring = bpf_object__find_map_by_name(self.object, "events");
	bpf_map__set_max_entries(ring, (uint32_t)bytes);
	if (bpf_object__load(self.object))
		return "its programs were refused; they need Linux 5.8 or later, and memory for the buffer";
	self.shared = mmap(NULL, sizeof(*self.shared), PROT_READ | PROT_WRITE, MAP_SHARED,
			   bpf_object__find_map_fd_by_name(self.object, "shared"), 0);
	self.ring = ring_buffer__new(bpf_map__fd(ring), take, NULL, NULL);
	self.lanes = calloc(kdt_region()->cpus, sizeof(*self.lanes));
	self.waiting = epoll_create1(EPOLL_CLOEXEC);
	self.stop = eventfd(0, EFD_CLOEXEC);
	/* By its edge, or any event at all would wake the thread. */
	if (self.shared == MAP_FAILED || !self.ring || !self.lanes ||
	    epoll_ctl(self.waiting, EPOLL_CTL_ADD, bpf_map__fd(ring),
		      &(struct epoll_event){ EPOLLIN | EPOLLET, { .u32 = 0 } }) ||
	    epoll_ctl(self.waiting, EPOLL_CTL_ADD, self.stop,
		      &(struct epoll_event){ EPOLLIN, { .u32 = 1 } }))
		return strerror(errno);
	self.shared->fill_level =
		options->flush_percent ? bytes / 100 * options->flush_percent : UINT64_MAX;
	self.shared->recorder = bpf_thread_id();
	return NULL;
}

static void attach(json_t *notes)
{
	struct bpf_program *program;
	char lacking[600] = "";

	bpf_object__for_each_program(program, self.object) {
		struct bpf_link *link;

		if (!bpf_program__autoload(program))
			continue;
		link = bpf_program__attach(program);
		if (link)
			self.links[self.link_count++] = link;
		else
			snprintf(lacking + strlen(lacking), sizeof(lacking) - strlen(lacking),
				 "%s%s", *lacking ? ", " : "",
				 strchr(bpf_program__name(program), '_') + 1);
	}
	if (*lacking)
		json_array_append_new(
			notes, json_sprintf("This kernel lacks the tracepoints %s.", lacking));
}

void follow_kernel(const struct follow_options *options, json_t *notes)
{
	const char *problem = bpf_refusal();
	sigset_t all, usual;

	if (!problem)
		problem = load(options);
	if (!problem) {
		attach(notes);
		self.period_ms = (int)options->flush_ms;
		/* With one CPU the thread would land in the samples. Such a guest runs no NTP. */
		if (!self.period_ms)
			self.period_ms = kdt_region()->cpus > 1 ? SYNCHRONISE_MS : -1;
		self.begun = self.now = kdt_moment(CLOCK_MONOTONIC);
		KDT_STORE(self.shared->on, 1);
		sigfillset(&all);
		pthread_sigmask(SIG_BLOCK, &all, &usual);
		if (pthread_create(&self.thread, NULL, keep_draining, NULL))
			problem = "its thread cannot start";
		pthread_sigmask(SIG_SETMASK, &usual, NULL);
	}
	if (problem) {
		self.ring = NULL;
		json_array_append_new(
			notes, json_sprintf("The kernel's events were not recorded: %s.", problem));
	}
}

void stop_following(void)
{
	uint64_t missed = 0;
	struct bpf_program *program;

	if (!self.ring)
		return;
	KDT_STORE(self.shared->on, 0);
	eventfd_write(self.stop, 1);
	pthread_join(self.thread, NULL);
	drain();
	/* A tracepoint that fires within its own program, as in a nested interrupt, is skipped. */
	bpf_object__for_each_program(program, self.object) {
		struct bpf_prog_info about = { 0 };
		uint32_t size = sizeof(about);

		if (bpf_program__autoload(program) &&
		    !bpf_obj_get_info_by_fd(bpf_program__fd(program), &about, &size))
			missed += about.recursion_misses;
	}
	if (missed)
		emit_facts(json_pack("{s:[o]}", "notes",
				     json_sprintf("The kernel skipped %llu nested events.",
						  (unsigned long long)missed)));
	while (self.link_count)
		bpf_link__destroy(self.links[--self.link_count]);
}
