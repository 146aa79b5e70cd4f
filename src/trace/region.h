/* The memory that a trace's processes share, and what the library's files and the harness need. */
#ifndef KERNDRIFT_TRACE_REGION_H
#define KERNDRIFT_TRACE_REGION_H

#include <stdbool.h>

#include "kerndrift-trace.h"
#include "src/trace/kerndrift.events.h"

#define KDT_KIND(subsystem, event) \
	(KERNDRIFT_SUBSYS_##subsystem | KERNDRIFT_EVENT_##subsystem##_##event << 16)

/* Raise it with any change to the structures below. Processes that differ cannot share a trace. */
#define KDT_LAYOUT 0x4b445402

enum { KDT_DICTIONARY_BYTES = 8 << 20, KDT_MOST_CPUS = 4096 };
enum kdt_gate { KDT_CLOSED, KDT_OPEN, KDT_WATCHED };

struct kdt_event {
	uint64_t time;
	uint32_t kind; /* the subsystem, and above it the event */
	uint32_t argument;
} __attribute__((aligned(16)));

/* Positions only grow. A full ring drops what is new, so nothing is overwritten under a reader. */
struct kdt_ring {
	uint64_t head;
	uint64_t limit; /* where a writer must look up: the fill level, or the end of the room */
	uint64_t lost, lost_since;
	_Alignas(64) uint64_t tail;
	_Alignas(64) struct kdt_event slots[];
};

struct kdt_region {
	unsigned char gates[KDT_SUBSYSTEMS];
	uint32_t layout, cpus;
	uint64_t size, stride; /* bytes in all, and bytes of a ring */
	uint64_t mask;	       /* one less than a ring's slots */
	uint64_t fill_level;

	_Alignas(64) bool disabled[KDT_SUBSYSTEMS];
	bool paused, ended;
	uint64_t start_on, stop_on; /* one more than a kind, or zero */
	uint32_t bell;		    /* a futex that wakes the flusher */

	/* End to end, each after its padded length. That is written last. */
	uint32_t dictionaries_end;
	_Alignas(64) uint32_t dictionaries[KDT_DICTIONARY_BYTES / sizeof(uint32_t)];

	/* A ring per CPU for restartable sequences, and then one per CPU for other writers. */
	_Alignas(4096) char rings[];
};

#define KDT_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define KDT_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

static inline struct kdt_ring *kdt_ring(struct kdt_region *region, unsigned int number)
{
	return (struct kdt_ring *)(region->rings + number * region->stride);
}

/* record.c */
/* NULL without a trace. */
struct kdt_region *kdt_region(void);
void kdt_use(struct kdt_region *region);
void kdt_set_gates(struct kdt_region *region);
void kdt_ring_bell(struct kdt_region *region);
/* Record an event whose time has been read already, on that CPU's clock. */
void kdt_put_at(unsigned int cpu, uint64_t time, uint32_t kind, uint32_t argument);

/* session.c */
int kdt_join(const char *address, const char *dictionary);

/* sink.c, for one thread at a time */
enum kdt_chunk { KDT_EVENTS = 1, KDT_FACTS, KDT_END };
int kdt_sink_open(const struct kdt_options *options);
/* Returns 1 when a reader is new and needs to be told everything, and -ENOTCONN without one. */
int kdt_sink_ready(void);
int kdt_sink_write(enum kdt_chunk kind, unsigned int cpu, const void *bytes, size_t size);
int kdt_sink_close(void);

/* flush.c */
int kdt_flush_begin(const struct kdt_options *options);
int kdt_flush_rings(void);
/* Give the flushing thread the caller's CPUs. */
void kdt_move_flusher(void);
int kdt_flush_end(void);
/* In a forked child, which has neither the flushing thread nor any business with the sink. */
void kdt_flush_forget(void);
/* Write events that are on the trace's clock already, or a JSON object, past the rings. */
void kdt_emit(enum kdt_chunk kind, unsigned int cpu, const void *bytes, size_t size);

/* clocks.c */
struct kdt_offset {
	int64_t ticks;	/* by which a CPU's clock is ahead */
	uint64_t error; /* half of the quickest round trip */
	bool measured;
};
/* The four-timestamp exchange, between two CPUs that each read `clock`. */
struct kdt_offset kdt_exchange(int reference, int cpu, uint64_t (*clock)(void));
void kdt_measure_clocks(unsigned int cpus, uint64_t (*clock)(void));
/* What to take off a CPU's readings. An offset within its own error is none. */
int64_t kdt_correction(unsigned int cpu);
/* A JSON object, to be freed. */
char *kdt_describe_clocks(unsigned int cpus);
/* One moment on the trace's clock and on a POSIX clock. */
struct kdt_moment {
	uint64_t ticks, ns;
};
struct kdt_moment kdt_moment(int clock);

#endif
