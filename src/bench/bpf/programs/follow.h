/* What the programs that follow the kernel hand to the recorder. */
#ifndef KERNDRIFT_BPF_FOLLOW_H
#define KERNDRIFT_BPF_FOLLOW_H

#include <linux/types.h>

enum { NAME_BYTES = 16 };

struct kernel_event {
	__u64 ns; /* of CLOCK_MONOTONIC: a program cannot read the trace's own clock */
	__u32 kind, argument, cpu;
	__u32 task; /* in a switch, the one that leaves */
};

/* A switch, or with no `kind` a task that takes a new name. */
struct named_event {
	struct kernel_event event;
	char name[NAME_BYTES], next_name[NAME_BYTES];
};

/* Shared with the recorder as a mapped array. */
struct following {
	__u64 lost, lost_since;
	__u64 fill_level; /* in bytes */
	__u32 on, woken;
	__u32 recorder; /* its own system calls and faults are left out */
};

#endif
