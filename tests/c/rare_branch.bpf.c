/*
 * After Listing 2 of Sahu and Williams: one random number in 400 million leads into nested loops.
 * Their million rounds are 500 here, to be emulated in a moment.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

/* Writable, so that a test can force the branch, and no analysis can know which is taken. */
volatile __u32 highest_rare = 10;

static long say_rare(__u32 round, void *unused)
{
	bpf_printk("A rare number");
	return 0;
}

static long repeat(__u32 round, void *unused)
{
	bpf_loop(10, say_rare, NULL, 0);
	return 0;
}

SEC("tracepoint/syscalls/sys_enter_getppid")
int rare_branch(void *context)
{
	if (bpf_get_prandom_u32() > highest_rare)
		bpf_printk("A common number");
	else
		bpf_loop(50, repeat, NULL, 0);
	return 0;
}

char LICENSE[] SEC("license") = "GPL";
