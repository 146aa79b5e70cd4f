/* Each program does what the paper's bpftrace script does, and also counts its own firings. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "probes.h"

#define INLINE static __always_inline

/* The kernel lends its tracing helpers only to programs under a licence that suits the GPL. */
char licence[] SEC("license") = "Dual MIT/GPL";

const volatile struct probe_settings settings;
struct probe_tallies of_thread;

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct probe_tallies);
} of_machine SEC(".maps");

/* The loader sets the size of the key. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_HASH);
	__uint(max_entries, 4096);
	__uint(key_size, 8);
	__uint(value_size, 8);
} counts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, __u64);
	__type(value, __u64);
} starts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_STACK_TRACE);
	__uint(max_entries, 4096);
	__uint(key_size, 4);
	__uint(value_size, 127 * 8);
} stacks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, 4);
} output SEC(".maps");

/* Neither way shares a cache line between CPUs, which would cost more than some probes do. */
INLINE int fired(int dropped)
{
	struct probe_tallies *tallies = &of_thread;
	__u32 first = 0;

	if (!settings.thread)
		tallies = bpf_map_lookup_elem(&of_machine, &first);
	else if ((__u32)bpf_get_current_pid_tgid() != settings.thread)
		return 0;
	if (!tallies)
		return 0;
	tallies->firings++;
	if (dropped)
		tallies->dropped++;
	return 0;
}

INLINE int count(const void *key)
{
	__u64 *seen = bpf_map_lookup_elem(&counts, key), one = 1;

	if (!seen)
		return fired(bpf_map_update_elem(&counts, key, &one, BPF_ANY) != 0);
	++*seen;
	return fired(0);
}

/* The third argument of vfs_read(), in the saved x2 or rdx. */
INLINE __u64 bytes_asked(const volatile __u64 *registers)
{
	__u64 x2 = registers[2], rdx = registers[12];

	return settings.arm64 ? x2 : rdx;
}

INLINE __u64 bucket_of(__u64 value)
{
	__u64 bucket = value != 0;

#pragma unroll
	for (int shift = 32; shift; shift /= 2)
		if (value >> shift) {
			value >>= shift;
			bucket += shift;
		}
	return bucket;
}

INLINE int count_stack(void *context, __u64 flags)
{
	long stack = bpf_get_stackid(context, &stacks, flags);

	return stack < 0 ? fired(1) : count(&stack);
}

#define EMPTY(section, name)                 \
	SEC(section) int name(void *context) \
	{                                    \
		return fired(0);             \
	}

EMPTY("kprobe/vfs_read", on_kprobe)
EMPTY("kretprobe/vfs_read", on_kretprobe)
EMPTY("tracepoint/syscalls/sys_enter_read", on_entry)
EMPTY("tracepoint/syscalls/sys_exit_read", on_exit)
EMPTY("uprobe", on_uprobe)
EMPTY("fentry/vfs_read", on_fentry)
EMPTY("fexit/vfs_read", on_fexit)

/* There is no raw tracepoint for one system call, so this runs for all of them. */
SEC("raw_tracepoint/sys_enter") int on_raw(struct bpf_raw_tracepoint_args *context)
{
	return context->args[1] == settings.read_number ? fired(0) : 0;
}

SEC("kprobe/vfs_read") int filter(void *context)
{
	return bytes_asked(context) > 0 ? fired(0) : 0;
}

SEC("kprobe/vfs_read") int no_key(void *context)
{
	__u32 first = 0;

	return count(&first);
}

SEC("kprobe/vfs_read") int single_key(void *context)
{
	__u64 pid = bpf_get_current_pid_tgid() >> 32;

	return count(&pid);
}

SEC("kprobe/vfs_read") int string_key(void *context)
{
	/* Some kernels, 6.1 among them, leave what follows the name as it was. */
	char comm[16] = { 0 };

	bpf_get_current_comm(comm, sizeof(comm));
	return count(comm);
}

SEC("kprobe/vfs_read") int two_keys(void *context)
{
	struct process_key key = { .pid = bpf_get_current_pid_tgid() >> 32 };

	bpf_get_current_comm(key.comm, sizeof(key.comm));
	return count(&key);
}

SEC("kprobe/vfs_read") int kernel_stack(void *context)
{
	return count_stack(context, 0);
}

SEC("kprobe/vfs_read") int user_stack(void *context)
{
	return count_stack(context, BPF_F_USER_STACK);
}

SEC("kprobe/vfs_read") int histogram(void *context)
{
	__u64 bucket = bucket_of(bytes_asked(context));

	return count(&bucket);
}

SEC("kprobe/vfs_read") int timing_start(void *context)
{
	__u64 thread = (__u32)bpf_get_current_pid_tgid(), now = bpf_ktime_get_ns();

	return fired(bpf_map_update_elem(&starts, &thread, &now, BPF_ANY) != 0);
}

SEC("kretprobe/vfs_read") int timing_stop(void *context)
{
	__u64 thread = (__u32)bpf_get_current_pid_tgid(), bucket;
	__u64 *start = bpf_map_lookup_elem(&starts, &thread);

	if (!start)
		return fired(0);
	bucket = bucket_of(bpf_ktime_get_ns() - *start);
	bpf_map_delete_elem(&starts, &thread);
	return count(&bucket);
}

SEC("kprobe/vfs_read") int multiple(void *context)
{
	long kernel = bpf_get_stackid(context, &stacks, 0);
	long user = bpf_get_stackid(context, &stacks, BPF_F_USER_STACK);
	struct stacks_key key = { kernel, user, bucket_of(bytes_asked(context)) };

	return kernel < 0 || user < 0 ? fired(1) : count(&key);
}

SEC("kprobe/vfs_read") int per_event(void *context)
{
	__u64 bytes = bytes_asked(context);

	return fired(bpf_perf_event_output(context, &output, BPF_F_CURRENT_CPU, &bytes, 8) != 0);
}
