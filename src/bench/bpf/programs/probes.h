/* What the programs of probes.bpf.c and their loader share. */
#ifndef KERNDRIFT_BPF_PROGRAMS_PROBES_H
#define KERNDRIFT_BPF_PROGRAMS_PROBES_H

#include <linux/types.h>

/* Fixed before loading, so that the verifier removes the branches that depend on it. */
struct probe_settings {
	__u32 thread; /* whose events count, or 0 for everyone's */
	__u32 read_number;
	__u32 arm64;
};

struct probe_tallies {
	__u64 firings, dropped;
};

struct process_key {
	__u64 pid;
	char comm[16];
};

struct stacks_key {
	__u32 kernel, user;
	__u64 bucket;
};

#endif
