/*
 * How fast the machine is just now, by loops that never enter the kernel. Two runs that were made
 * apart differ by the machine's mood as well, and these tell by how much.
 */
#ifndef KERNDRIFT_REFERENCES_H
#define KERNDRIFT_REFERENCES_H

enum { REFERENCE_COUNT = 4 };

/* The logarithm of each one's nanoseconds a step, summed over `taken` measurements. */
struct references {
	double logs[REFERENCE_COUNT];
	unsigned int taken;
};

const char *reference_name(int which);
/* Add a measurement on `cpu`. It takes under a millisecond, after the first. */
void references_add(struct references *sums, int cpu);

#endif
