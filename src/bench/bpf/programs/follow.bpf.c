/* The kernel's side of a trace. Each program is named after its subsystem, which selects it. */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "follow.h"
#include "src/trace/kerndrift.events.h"

#define KIND(subsystem, event) \
	(KERNDRIFT_SUBSYS_##subsystem | KERNDRIFT_EVENT_##subsystem##_##event << 16)

char licence[] SEC("license") = "Dual MIT/GPL";

struct task_struct {
	int pid;
	char comm[NAME_BYTES];
	unsigned int __state;
} __attribute__((preserve_access_index));

/* Before Linux 5.14. */
struct task_struct___old {
	long state;
} __attribute__((preserve_access_index));

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} events SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct following);
} shared SEC(".maps");

static __always_inline struct following *following(void)
{
	__u32 only = 0;

	return bpf_map_lookup_elem(&shared, &only);
}

static __always_inline int hand_over(struct kernel_event *event, __u64 size)
{
	struct following *state = following();
	__u64 flags = BPF_RB_NO_WAKEUP;

	if (!state || !state->on)
		return 0;
	event->ns = bpf_ktime_get_ns();
	event->cpu = bpf_get_smp_processor_id();
	if (!state->woken && bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) >= state->fill_level) {
		state->woken = 1;
		flags = BPF_RB_FORCE_WAKEUP;
	}
	if (bpf_ringbuf_output(&events, event, size, flags) && event->kind) {
		if (!state->lost_since)
			state->lost_since = event->ns;
		__sync_fetch_and_add(&state->lost, 1);
	}
	return 0;
}

static __always_inline int record(__u32 kind, __u32 argument)
{
	struct kernel_event event = { .kind = kind, .argument = argument };

	return hand_over(&event, sizeof(event));
}

static __always_inline int record_of_others(__u32 kind, __u32 argument)
{
	struct following *state = following();

	return state && bpf_get_current_pid_tgid() >> 32 != state->recorder ? record(kind, argument)
									    : 0;
}

static __always_inline __u32 pid_of(__u64 task)
{
	return BPF_CORE_READ((struct task_struct *)task, pid);
}

static __always_inline int is_runnable(__u64 pointer)
{
	struct task_struct *task = (struct task_struct *)pointer;

	if (bpf_core_field_exists(task->__state))
		return !BPF_CORE_READ(task, __state);
	return !BPF_CORE_READ((struct task_struct___old *)pointer, state);
}

#define ON(subsystem, tracepoint) \
	SEC("raw_tp/" #tracepoint) int subsystem##_##tracepoint(struct bpf_raw_tracepoint_args *at)

ON(sched, sched_switch)
{
	struct named_event both = {
		{ .argument = pid_of(at->args[2]), .task = pid_of(at->args[1]) }, "", ""
	};

	both.event.kind = (__u8)at->args[0] || is_runnable(at->args[1]) ? KIND(SCHED, PREEMPT)
									: KIND(SCHED, SWITCH);
	bpf_get_current_comm(both.name, NAME_BYTES);
	bpf_core_read(both.next_name, NAME_BYTES, &((struct task_struct *)at->args[2])->comm);
	return hand_over(&both.event, sizeof(both));
}

ON(sched, task_rename)
{
	struct named_event one = { { .task = pid_of(at->args[0]) }, "", "" };

	bpf_probe_read_kernel_str(one.name, NAME_BYTES, (const void *)at->args[1]);
	return hand_over(&one.event, sizeof(one));
}

#define PLAIN(subsystem, tracepoint, kind, argument) \
	ON(subsystem, tracepoint)                    \
	{                                            \
		return record(kind, argument);       \
	}
#define AROUND(subsystem, name, SUBSYSTEM, EVENT)                                   \
	PLAIN(subsystem, name##_entry, KIND(SUBSYSTEM, EVENT##_ENTER), at->args[0]) \
	PLAIN(subsystem, name##_exit, KIND(SUBSYSTEM, EVENT##_EXIT), at->args[0])

PLAIN(sched, sched_waking, KIND(SCHED, WAKE), pid_of(at->args[0]))
PLAIN(sched, sched_process_fork, KIND(SCHED, FORK), pid_of(at->args[1]))
AROUND(irq, irq_handler, IRQ, DEVICE)
AROUND(irq, local_timer, IRQ, TIMER)
AROUND(irq, irq_work, IRQ, WORK)
AROUND(irq, softirq, IRQ, SOFT)
AROUND(ipi, reschedule, IPI, RESCHEDULE)
AROUND(ipi, call_function, IPI, CALL)
AROUND(ipi, call_function_single, IPI, CALL)
PLAIN(ipi, ipi_send_cpu, KIND(IPI, SEND), at->args[0])

/* Only the first 64 CPUs of a mask, as a kernel may have allocated no more. */
ON(ipi, ipi_send_cpumask)
{
	__u64 mask = 0;

	bpf_probe_read_kernel(&mask, sizeof(mask), (const void *)at->args[0]);
	for (__u32 cpu = 0; cpu < 64 && mask; cpu++, mask >>= 1)
		if (mask & 1)
			record(KIND(IPI, SEND), cpu);
	return 0;
}

ON(fault, page_fault_user)
{
	return record_of_others(KIND(FAULT, USER), at->args[0] >> 12);
}

ON(fault, page_fault_kernel)
{
	return record_of_others(KIND(FAULT, KERNEL), at->args[0] >> 12);
}

ON(syscall, sys_enter)
{
	return record_of_others(KIND(SYSCALL, ENTER), at->args[1]);
}

ON(syscall, sys_exit)
{
	return record_of_others(KIND(SYSCALL, EXIT), at->args[1]);
}
