/* What helpers do with their arguments. */
#include "helpers.h"

#define WRITES(name, pointer, size) [BPF_FUNC_##name] = { true, pointer, size, 1 }
#define READS(name) WRITES(name, 0, 0)
#define READS_MAP_IN_R2(name) [BPF_FUNC_##name] = { true, 0, 0, 2 }

static const struct signature signatures[] = {
	WRITES(get_current_comm, 1, 2),
	WRITES(get_stack, 2, 3),
	WRITES(getsockopt, 4, 5),
	WRITES(perf_event_read_value, 3, 4),
	WRITES(perf_prog_read_value, 2, 3),
	WRITES(probe_read, 1, 2),
	WRITES(probe_read_kernel, 1, 2),
	WRITES(probe_read_kernel_str, 1, 2),
	WRITES(probe_read_str, 1, 2),
	WRITES(probe_read_user, 1, 2),
	WRITES(probe_read_user_str, 1, 2),
	WRITES(skb_load_bytes, 3, 4),
	READS_MAP_IN_R2(get_stackid),
	READS_MAP_IN_R2(perf_event_output),
	READS_MAP_IN_R2(tail_call),
	/* What their callbacks write is followed there. */
	READS(for_each_map_elem),
	READS(loop),
	READS(current_task_under_cgroup),
	READS(get_current_cgroup_id),
	READS(get_current_pid_tgid),
	READS(get_current_task),
	READS(get_current_task_btf),
	READS(get_current_uid_gid),
	READS(get_numa_node_id),
	READS(get_prandom_u32),
	READS(get_smp_processor_id),
	READS(get_socket_cookie),
	READS(get_socket_uid),
	READS(jiffies64),
	READS(ktime_get_boot_ns),
	READS(ktime_get_coarse_ns),
	READS(ktime_get_ns),
	READS(map_delete_elem),
	READS(map_lookup_elem),
	READS(map_update_elem),
	READS(perf_event_read),
	READS(probe_write_user),
	READS(ringbuf_discard),
	READS(ringbuf_output),
	READS(ringbuf_reserve),
	READS(ringbuf_submit),
	READS(sk_storage_get),
	READS(sock_ops_cb_flags_set),
	READS(spin_lock),
	READS(spin_unlock),
	READS(tcp_sock),
	READS(trace_printk),
};

struct signature signature_of(int helper)
{
	bool listed = helper >= 0 && (size_t)helper < sizeof(signatures) / sizeof(signatures[0]);

	return listed ? signatures[helper] : (struct signature){ .known = false };
}
