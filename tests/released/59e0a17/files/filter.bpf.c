/* A BPF program to be estimated. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

SEC("tracepoint/syscalls/sys_enter_getpid") int filter(void *context)
{
	return bpf_get_prandom_u32() % 2 ? (int)bpf_ktime_get_ns() : 0;
}
