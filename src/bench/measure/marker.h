/*
 * Markers are instructions that tell the QEMU plugin where samples begin and end, and whose.
 * Users' programs hold some of these values (kerndrift/mark.h), so new ones go at the end.
 */
#ifndef KERNDRIFT_MARKER_H
#define KERNDRIFT_MARKER_H

enum marker {
	/* The plugin acts on these before their block runs. */
	MARK_BENCHMARK = 0x4b444601, /* the harness starts the next benchmark */
	MARK_EXTERNAL, /* this benchmark runs other programs, so only the kernel is counted */
	MARK_READY,    /* its set-up is done; the plugin follows the guest from here */
	MARK_SAMPLED,  /* the samples and what they deferred are done; only cleaning up follows */
	MARK_DONE,     /* the benchmark has ended, in whatever way */

	/* It sees these only while it follows. */
	MARK_START, /* the next instruction is the clock reading that starts a sample */
	MARK_STOP,  /* the next instruction is the one that ends it */
	/* Not every QEMU lets a plugin read registers, so a value is sent as bits, highest first.
	 */
	MARK_ZERO,
	MARK_ONE,
	MARK_LETTER,	/* the value is the next letter of the benchmark's name */
	MARK_NUMBER,	/* it is the next sample's number. A sample without one does not count */
	MARK_BYSTANDER, /* this task only keeps its CPU busy, until it starts a sample itself */
	MARK_USERSPACE, /* the other programs' userspace is counted after all */
	MARK_SUBTRACT,	/* the one sample so far is a fixed cost, to be taken off the next */
	MARK_LAST = MARK_SUBTRACT,
};

#endif
