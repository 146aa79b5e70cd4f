/*
 * Event tracing: 16-byte events in per-CPU rings, shared by a program's threads and processes.
 * Link with -lkerndrift-trace -pthread. docs/trace/trace-library.md is the manual.
 *
 * Functions that return an int give 0 or a negative errno.
 */
#ifndef KERNDRIFT_TRACE_H
#define KERNDRIFT_TRACE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Subsystems from KDT_OWN_SUBSYSTEMS on are kerndrift's. */
#define KDT_SUBSYSTEMS 1024
#define KDT_OWN_SUBSYSTEMS 960

/* Set the members by name: more may follow. Zero is the default of each. */
struct kdt_options {
	/* TRACE_DICTIONARY, from the header that kerndrift-events made. */
	const char *dictionary;
	/* A file's name, "console" for text on standard error, or "tcp:[ADDRESS:]PORT". */
	const char *to;
	/* In place of `to`: it gets the bytes of a trace file, from any one thread at a time. */
	int (*write)(const void *bytes, size_t size);
	/* A power of two from 16 on. The default, 65,536, takes 1 MiB for each CPU in use. */
	size_t events_per_cpu;
	/* Either starts a thread that flushes: periodically, and when a ring is that full. */
	unsigned int flush_ms, flush_percent;
};

/*
 * Start recording, with every subsystem on. If $KERNDRIFT_TRACE is set, this joins the trace that
 * it names, and only `dictionary` counts. A forked child is part of its parent's trace anyway.
 */
int kdt_open(const struct kdt_options *options);
/* What to set $KERNDRIFT_TRACE to, for another program to join. NULL without a trace. */
const char *kdt_address(void);
/* The port that "tcp:" listens on, which is chosen freely for port 0. */
int kdt_port(void);
/* Only in the process that began the trace. With "tcp:" and no client, the events stay. */
int kdt_flush(void);
/* Flush, and end the trace. Any other process only leaves it. Call it after the last event. */
int kdt_close(void);

/* These reach every process of the trace, and are safe in a signal handler. */
void kdt_enable(unsigned int subsystem, int on);
/* Record nothing until this event, and start again each time that it comes. */
void kdt_start_on(unsigned int subsystem, unsigned int event);
/* Record nothing after this event, until the one that starts. */
void kdt_stop_on(unsigned int subsystem, unsigned int event);

/* For kdt_event() alone. */
extern const volatile unsigned char *kdt_gates_;
void kdt_record_(uint32_t kind, uint32_t argument, unsigned int gate);

/* Never waits, and is safe in a signal handler. If its ring is full, it counts as lost. */
static inline void kdt_event(unsigned int subsystem, unsigned int event, uint32_t argument)
{
	unsigned int gate = kdt_gates_[subsystem % KDT_SUBSYSTEMS];

	if (__builtin_expect(gate, 0))
		kdt_record_(subsystem % KDT_SUBSYSTEMS | event << 16, argument, gate);
}

/* KDT_EVENT(NET, SEND, bytes) for `subsystem net { event SEND "", };` */
#define KDT_EVENT(subsystem, event, argument) \
	kdt_event(TRACE_SUBSYS_##subsystem, TRACE_EVENT_##subsystem##_##event, argument)

#ifdef __cplusplus
}
#endif

#endif
