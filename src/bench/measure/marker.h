/*
 * Markers tell the QEMU plugin where benchmarks and samples begin and end.
 * Each is a 7-byte nop whose displacement no compiler emits.
 */
#ifndef KERNDRIFT_MARKER_H
#define KERNDRIFT_MARKER_H

enum marker {
	MARK_BENCHMARK = 0x4b444601, /* the harness starts the next benchmark */
	MARK_READY,		     /* its set-up is done; the warm-up follows */
	MARK_WARM,		     /* warm-up is over; samples count from here */
	MARK_START,		     /* the next instruction is the rdtsc that starts a sample */
	MARK_STOP,		     /* the next instruction is the rdtsc that ends it */
	MARK_SAMPLED,		     /* the last sample is taken; only cleaning up follows */
	MARK_DONE,		     /* the benchmark has ended, in whatever way */
	MARK_EXTERNAL, /* this benchmark runs other programs, so only the kernel is counted */
};

#ifdef __x86_64__
#define MARKER_ASM ".byte 0x0f, 0x1f, 0x80; .long %c[marker];"
#define MARK(which) __asm__ volatile(MARKER_ASM : : [marker] "i"(which) : "memory")
#else
#define MARK(which) ((void)0)
#endif

#endif
