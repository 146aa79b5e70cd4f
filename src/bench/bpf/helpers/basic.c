/* The controls of the set `helpers`, and the helpers that ask about the task, the CPU or the time.
 */
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pricing.h"

#define CONTROL(where, summary)                      \
	PRICED("none." #where, summary, NULL, false, \
	       &(const struct subject){ .hook = &hook_##where })

CONTROL(run, "Test-run a BPF program that calls nothing");
CONTROL(socket, "Send to a socket whose filter calls nothing");
CONTROL(sockops, "Listen under a sock_ops program that calls nothing");
CONTROL(fault, "Fault under a perf_event program that calls nothing");
CONTROL(deep, "Send a datagram past a tracepoint whose program calls nothing");

static void positive(int path)
{
	returns_between(1, LONG_MAX);
}

static void not_negative(int path)
{
	returns_between(0, LONG_MAX);
}

static void pointer(int path)
{
	returns_pointer();
}

static void this_cpu(int path)
{
	returns(sched_getcpu());
}

#define PLAIN(name, summary, where, result, ...)                                           \
	PRICE(#name, summary, where,                                                       \
	      &(const struct subject){ .hook = &hook_##where,                              \
				       .call = { .helper = BPF_FUNC_##name, __VA_ARGS__ }, \
				       .path = result })

PLAIN(ktime_get_ns, "Read the monotonic clock", run, positive);
PLAIN(ktime_get_boot_ns, "Read the clock that counts from boot", run, positive);
PLAIN(ktime_get_coarse_ns, "Read the time of the last tick", socket, positive);
PLAIN(jiffies64, "Read the number of ticks", run, positive);
PLAIN(get_current_pid_tgid, "Get the task's ids", run, positive);
PLAIN(get_current_uid_gid, "Get the task's user and group", run, not_negative);
PLAIN(get_current_cgroup_id, "Get the task's cgroup", run, positive);
PLAIN(get_current_task, "Get the task's address", run, pointer);
PLAIN(get_current_task_btf, "Get the task as a typed pointer", run, pointer);
PLAIN(get_smp_processor_id, "Get the CPU's number", run, this_cpu);
PLAIN(get_numa_node_id, "Get the CPU's node", run, not_negative);
PLAIN(get_prandom_u32, "Get a pseudo-random number", run, not_negative);
PLAIN(get_socket_cookie, "Get a packet's socket's cookie", socket, positive,
      .arguments = { CONTEXT });
PRICE("get_socket_cookie.first", "Give a new socket its cookie", sockops,
      &(const struct subject){ .hook = &hook_sockops,
			       .call = { BPF_FUNC_get_socket_cookie, { CONTEXT }, .once = true },
			       .path = positive });
PLAIN(get_socket_uid, "Get a packet's socket's user", socket, not_negative,
      .arguments = { CONTEXT });

static void comm_path(int path)
{
	static const char longest[] = "fifteen-letters";

	/* Copying goes by words and padding by bytes, so the dearest length could be any. */
	check(libc(prctl(PR_SET_NAME, longest + (path < 8 ? path % 4 * 4 + path % 4 / 2 * 2 : 0))),
	      "prctl");
	if (path >= 4 && path < 8 && trial.block->size > 1)
		trial.block->size--;
}

static const struct subject comm = { .hook = &hook_run,
				     .call = { BPF_FUNC_get_current_comm, { BUFFER, SIZE } },
				     .path = comm_path };
PRICE_FROM_1("get_current_comm", "Copy the task's name", run, &comm);

static void setup_cgroups(void)
{
	int root = root_cgroup(), first = 0;

	trial.map = make_map(BPF_MAP_TYPE_CGROUP_ARRAY, 4, 4, 2, 0);
	check(bpf_map_update_elem(trial.map, &first, &root, BPF_ANY), "storing a cgroup");
	if (!in_guest())
		return;
	/* From below the root, the kernel has to look among the ancestors. */
	mkdirat(root, "kerndrift", 0755);
	expect(libc(write(openat(root, "kerndrift/cgroup.procs", O_WRONLY), "0", 1)), 1,
	       "joining a cgroup");
}

static void cgroup_path(int path)
{
	set_register(2, path < 3 ? path : 0);
	returns(path == 1 ? -EAGAIN : path == 2 ? -E2BIG : 1);
}

static const struct subject cgroup = { .hook = &hook_run,
				       .call = { BPF_FUNC_current_task_under_cgroup, { MAP } },
				       .setup = setup_cgroups,
				       .path = cgroup_path };
PRICE("current_task_under_cgroup", "Ask whether the task is in a cgroup", run, &cgroup);

static void own_counter_path(int path)
{
	trial.block->size = path == 1 ? 1 : sizeof(struct bpf_perf_event_value);
	returns(path == 1 ? -EINVAL : 0);
}

static const struct subject own_counter = { .hook = &hook_fault,
					    .call = { BPF_FUNC_perf_prog_read_value,
						      { CONTEXT, BUFFER, SIZE } },
					    .path = own_counter_path };
PRICE("perf_prog_read_value", "Read the event that ran the program", fault, &own_counter);

static void setup_counters(void)
{
	static const int clocks[] = { PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_TASK_CLOCK };

	trial.map = make_map(BPF_MAP_TYPE_PERF_EVENT_ARRAY, 4, 4, 2, 0);
	for (int i = 0; i < 2; i++) {
		struct perf_event_attr clock = { .type = PERF_TYPE_SOFTWARE,
						 .size = sizeof(clock),
						 .config = clocks[i] };
		int event = (int)check(sys(SYS_perf_event_open, &clock, 0, -1, -1, 0),
				       "perf_event_open");

		check(bpf_map_update_elem(trial.map, &i, &event, BPF_ANY), "storing an event");
	}
}

static void counter_path(int path)
{
	own_counter_path(path);
	set_register(2, path == 2 || path == 3 ? path - 1 : 0);
	if (path == 3)
		returns(-E2BIG);
}

static const struct subject counter = { .hook = &hook_run,
					.call = { BPF_FUNC_perf_event_read_value,
						  { MAP, SCALAR, BUFFER, SIZE } },
					.setup = setup_counters,
					.path = counter_path };
PRICE("perf_event_read_value", "Read a software clock's event", run, &counter);

static void count_path(int path)
{
	counter_path(path == 1 ? 0 : path);
	if (path != 3)
		returns_between(1, LONG_MAX);
}

static const struct subject count = { .hook = &hook_run,
				      .call = { BPF_FUNC_perf_event_read, { MAP } },
				      .setup = setup_counters,
				      .path = count_path };
PRICE("perf_event_read", "Read a software clock's count alone", run, &count);

static void setup_lock(void)
{
	trial.map = make_typed_map(BPF_MAP_TYPE_ARRAY, TYPE_LOCKED, 1, 0);
}

static void emit_lock_address(void)
{
	emit_wide(R_SAVED, BPF_PSEUDO_MAP_VALUE, trial.map, 0);
}

static void emit_unlock(void)
{
	emit(MOVE, 1, R_SAVED, 0, 0);
	emit_helper(BPF_FUNC_spin_unlock);
	emit(SET, 0, 0, 0, 0);
}

/* The verifier lets no program take a lock without releasing it. */
static const struct subject lock = { .hook = &hook_sockops,
				     .call = { BPF_FUNC_spin_lock,
					       { SAVED },
					       .before = emit_lock_address,
					       .after = emit_unlock },
				     .setup = setup_lock };
PRICE("spin_lock", "Take a free lock and release it", sockops, &lock);
