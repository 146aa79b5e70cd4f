/* Many probes at once, each of which counts its own firings: entries, returns and tracepoints. */
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "../../system/environment.h"
#include "../../system/sysfile.h"
#include "firings.h"
#include "hooks.h"
#include "kind.h"

enum { MOST_NAMED = 5, BY_COOKIE = 0, STEPS_TO_ADD = 10 };

/* Slot 0 of the map counts every firing, and slot N those of probes[N]. */
static struct point {
	const struct hook *hook;
	enum place { ENTRY, RETURN, TRACEPOINT } place;
	bool attached;
	uint64_t seen[LOOKS];
} * probes;
static size_t slots = 1, tracepoints_from;
static struct hooks functions, tracepoints;
static json_t *unmatched;
static int map, *held;
static size_t held_count;
static bool has_cookies, has_multi;
static uint32_t kprobe_type;

#define STEP(operation, to, from, offset, value)     \
	{                                            \
		(operation), to, from, offset, value \
	}
#define ADD_ONE_TO_SLOT_R0                                                                         \
	STEP(BPF_STX | BPF_MEM | BPF_W, 10, 0, -4, 0),                                             \
		STEP(BPF_ALU64 | BPF_MOV | BPF_X, 2, 10, 0, 0),                                    \
		STEP(BPF_ALU64 | BPF_ADD, 2, 0, 0, -4),                                            \
		STEP(BPF_LD | BPF_DW, 1, BPF_PSEUDO_MAP_FD, 0, map), STEP(0, 0, 0, 0, 0),          \
		STEP(BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_map_lookup_elem),                       \
		STEP(BPF_JMP | BPF_JEQ, 0, 0, 3, 0), STEP(BPF_LDX | BPF_MEM | BPF_DW, 1, 0, 0, 0), \
		STEP(BPF_ALU64 | BPF_ADD, 1, 0, 0, 1),                                             \
		STEP(BPF_STX | BPF_MEM | BPF_DW, 0, 1, 0, 0)

/* Written as instructions, since without cookies (Linux 5.15) each probe needs its own copy. */
static int load_counter(enum place place, enum bpf_attach_type how, size_t slot)
{
	const struct bpf_insn ask = STEP(BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_get_attach_cookie);
	const struct bpf_insn know = STEP(BPF_ALU64 | BPF_MOV, 0, 0, 0, (int)slot);
	const struct bpf_insn code[] = {
		slot == BY_COOKIE ? ask : know,
		/* A firing that comes without its cookie must not count twice in the total. */
		STEP(BPF_JMP | BPF_JEQ, 0, 0, STEPS_TO_ADD, 0),
		ADD_ONE_TO_SLOT_R0,
		STEP(BPF_ALU64 | BPF_MOV, 0, 0, 0, 0),
		ADD_ONE_TO_SLOT_R0,
		STEP(BPF_ALU64 | BPF_MOV, 0, 0, 0, 0),
		STEP(BPF_JMP | BPF_EXIT, 0, 0, 0, 0),
	};
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = how);

	return bpf_prog_load(place == TRACEPOINT ? BPF_PROG_TYPE_TRACEPOINT : BPF_PROG_TYPE_KPROBE,
			     "kerndrift_count", "GPL", code, sizeof(code) / sizeof(code[0]),
			     &options);
}

static void *zeroed(size_t count, size_t size)
{
	void *memory = calloc(count + 1, size);

	if (!memory)
		fail("out of memory");
	return memory;
}

/* Running out of something says nothing about one probe, and would leave a random part out. */
static int keep(int fd)
{
	if (fd == -ENOMEM || fd == -EMFILE || fd == -ENFILE)
		check(fd, "attaching a probe");
	if (fd >= 0)
		held[held_count++] = fd;
	return fd;
}

static void add_probes(const struct hooks *hooks, enum place place)
{
	for (size_t i = 0; i < hooks->count; i++)
		probes[slots++] = (struct point){ .hook = &hooks->all[i], .place = place };
}

/* A kernel with kprobe_multi gets as far as looking for the function. */
static void find_features(void)
{
	const char *nothing = "kerndrift names no function";
	LIBBPF_OPTS(bpf_link_create_opts, options, .kprobe_multi = { .cnt = 1, .syms = &nothing });
	int program = load_counter(functions.count ? ENTRY : TRACEPOINT, BPF_TRACE_KPROBE_MULTI,
				   BY_COOKIE);

	has_cookies = program >= 0;
	if (!has_cookies)
		return;
	has_multi = bpf_link_create(program, 0, BPF_TRACE_KPROBE_MULTI, &options) == -ESRCH;
	close(program);
}

static void prepare(const struct harness *harness, const json_t *wanted)
{
	const json_t *patterns = json_object_get(wanted, "functions");
	int dir = (int)check(libc(open(harness->dir, O_RDONLY | O_DIRECTORY)), harness->dir);
	char type[16];

	if (!sysfile_read("/sys/bus/event_source/devices/kprobe/type", type, sizeof(type)) &&
	    json_array_size(patterns))
		skip("this kernel has no kprobes (CONFIG_KPROBE_EVENTS)");
	kprobe_type = (uint32_t)strtoul(type, NULL, 10);
	unmatched = json_array();
	functions = find_functions(patterns, json_string_value(filesystem_of(dir)), unmatched);
	tracepoints = find_tracepoints(json_object_get(wanted, "tracepoints"), unmatched);
	close(dir);
	/* Kernels name single functions differently, but without a whole group it is another mix.
	 */
	for (size_t i = 0; i < json_array_size(unmatched); i++) {
		const char *pattern = json_string_value(json_array_get(unmatched, i));

		if (strchr(pattern, '*') || !(functions.count + tracepoints.count))
			skip("this kernel has no %s to probe", pattern);
	}
	probes = zeroed(2 * functions.count + tracepoints.count, sizeof(*probes));
	add_probes(&functions, ENTRY);
	add_probes(&functions, RETURN);
	tracepoints_from = slots;
	add_probes(&tracepoints, TRACEPOINT);
	held = zeroed(2 * slots + 2, sizeof(*held));
	map = (int)check(bpf_map_create(BPF_MAP_TYPE_PERCPU_ARRAY, "kerndrift_count", 4, 8,
					(uint32_t)slots, NULL),
			 "creating the map of counts");
	find_features();
	need_descriptors(2 * (long)(has_multi ? tracepoints.count + 64 : slots));
}

static int new_counter(enum place place, enum bpf_attach_type how, size_t slot)
{
	return (int)check(keep(load_counter(place, how, slot)), "loading the counting program");
}

static bool attach_one(size_t slot, int shared)
{
	const struct point *probe = &probes[slot];
	struct perf_event_attr wanted = { .size = sizeof(wanted),
					  .type = PERF_TYPE_TRACEPOINT,
					  .config = probe->hook->id };
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = slot);
	int event;

	if (probe->place != TRACEPOINT) {
		wanted.type = kprobe_type;
		wanted.config = probe->place == RETURN;
		wanted.kprobe_func = (uintptr_t)probe->hook->name;
	}
	/* The event is of one CPU, but its program runs on all. */
	event = keep((int)sys(SYS_perf_event_open, &wanted, -1, 0, -1, 0));
	if (event < 0)
		return false;
	if (has_cookies ? keep(bpf_link_create(shared, event, BPF_PERF_EVENT, &options)) >= 0
			: !ioctl(event, PERF_EVENT_IOC_SET_BPF, new_counter(probe->place, 0, slot)))
		return true;
	close(event);
	held_count -= 1 + !has_cookies;
	if (!has_cookies)
		close(held[held_count + 1]);
	return false;
}

static void attach_singly(size_t from, size_t to)
{
	int shared = has_cookies && from < to ? new_counter(probes[from].place, 0, BY_COOKIE) : -1;

	for (size_t slot = from; slot < to; slot++)
		probes[slot].attached = !probes[slot].hook->unsafe && attach_one(slot, shared);
}

/* One function that is refused fails the whole link, which is then tried in halves. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void attach_together(int program, size_t from, size_t to)
{
	const char **names = (const char **)zeroed(to - from, sizeof(*names));
	__u64 *cookies = zeroed(to - from, sizeof(*cookies));
	LIBBPF_OPTS(bpf_link_create_opts, options, .kprobe_multi.cookies = cookies);
	uint32_t count = 0;
	bool done;

	for (size_t slot = from; slot < to; slot++)
		if (!probes[slot].hook->unsafe) {
			names[count] = probes[slot].hook->name;
			cookies[count++] = slot;
		}
	options.kprobe_multi.cnt = count;
	options.kprobe_multi.flags = probes[from].place == RETURN ? BPF_F_KPROBE_MULTI_RETURN : 0;
	/* By name: under IBT the addresses that tracefs lists would find no cookie. */
	options.kprobe_multi.syms = names;
	done = !count || keep(bpf_link_create(program, 0, BPF_TRACE_KPROBE_MULTI, &options)) >= 0;
	for (uint32_t i = 0; i < count; i++)
		probes[cookies[i]].attached = done;
	free((void *)names);
	free(cookies);
	if (!done && to - from > 1) {
		attach_together(program, from, (from + to) / 2);
		attach_together(program, (from + to) / 2, to);
	}
}

static void attach(void)
{
	attach_singly(tracepoints_from, slots);
	if (has_multi) {
		int program = new_counter(ENTRY, BPF_TRACE_KPROBE_MULTI, BY_COOKIE);

		attach_together(program, 1, 1 + functions.count);
		attach_together(program, 1 + functions.count, tracepoints_from);
	} else {
		attach_singly(1, tracepoints_from);
	}
}

static json_t *name_of(const struct point *probe)
{
	static const char *const places[] = { "kprobe", "kretprobe", "tracepoint" };

	return json_sprintf("%s:%s", places[probe->place], probe->hook->name);
}

static uint32_t attached(const struct harness *harness, json_t *report)
{
	json_t *refused = json_array();
	struct bpf_map_info info = { 0 };
	uint32_t size = sizeof(info);
	json_int_t count = 0, of_functions = 0;

	for (size_t slot = 1; slot < slots; slot++) {
		count += probes[slot].attached;
		of_functions += probes[slot].attached && slot < tracepoints_from;
		if (!probes[slot].attached && json_array_size(refused) < MOST_NAMED)
			json_array_append_new(refused, name_of(&probes[slot]));
	}
	if ((functions.count && !of_functions) || (tracepoints.count && count == of_functions))
		skip("this kernel refuses every %s",
		     of_functions || !functions.count ? "tracepoint" : "kprobe");
	json_object_update_new(report,
			       json_pack("{s:I s:I s:o s:o s:s}", "probes", count, "refused",
					 (json_int_t)slots - 1 - count, "refused_names", refused,
					 "unmatched", unmatched, "way",
					 !functions.count ? ""
					 : has_multi	  ? "kprobe_multi"
							  : "kprobe"));
	check(bpf_obj_get_info_by_fd(map, &info, &size), "asking about the map of counts");
	return info.id;
}

static void look(int number)
{
	for (size_t slot = 0; slot < slots; slot++)
		probes[slot].seen[number] = firings_in_slot(map, (uint32_t)slot);
}

static void detach(void)
{
	while (held_count)
		close(held[--held_count]);
}

/* A return probe has few instances, and each task that sleeps in its function holds one. */
static json_int_t unreturned(const json_int_t *counts)
{
	json_int_t sum = 0;

	for (size_t entry = 1, exit = 1 + functions.count; exit < tracepoints_from; entry++, exit++)
		if (probes[exit].attached && counts[entry] > counts[exit])
			sum += counts[entry] - counts[exit];
	return sum;
}

static void detached(json_t *report)
{
	json_int_t *counts = zeroed(slots, sizeof(*counts)), fired = 0;
	json_t *busiest = json_object();

	for (size_t slot = 1; slot < slots; slot++) {
		counts[slot] = between_looks(probes[slot].seen);
		fired += !!counts[slot];
	}
	json_object_set_new(report, "unreturned", json_integer(unreturned(counts)));
	for (json_int_t named = 0; named < fired && named < MOST_NAMED; named++) {
		size_t most = 0;

		for (size_t slot = 1; slot < slots; slot++)
			most = counts[slot] > counts[most] ? slot : most;
		json_object_set_new(busiest, json_string_value(name_of(&probes[most])),
				    json_integer(counts[most]));
		counts[most] = 0;
	}
	free(counts);
	/* Every probe has its slot from the start, so no firing can be dropped. */
	json_object_update_new(report, json_pack("{s:I s:I s:o s:i}", "firings",
						 between_looks(probes[0].seen), "fired", fired,
						 "busiest", busiest, "dropped", 0));
}

const struct attach_kind attach_scenario = {
	.key = "scenario",
	.prepare = prepare,
	.attach = attach,
	.attached = attached,
	.look = look,
	.detach = detach,
	.detached = detached,
};
