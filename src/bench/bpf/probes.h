/*
 * The experiments of Piotrowski, "Benchmarking Performance Overhead of DTrace on FreeBSD and eBPF
 * on Linux", and three newer kinds of probe. All fire on read(). Nothing here ends the process.
 *
 * Only descriptors hold a probe, so it is gone once the process that attached it is, in any way.
 */
#ifndef KERNDRIFT_BPF_PROBES_H
#define KERNDRIFT_BPF_PROBES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct probe;

/* Whose events are counted. A probe in the kernel runs for every process either way. */
enum probe_scope { PROBE_MACHINE, PROBE_THIS_THREAD };

struct probe_error {
	bool lacking; /* the kernel lacks or forbids something, so a benchmark would be skipped */
	char text[256];
};

struct probe_counts {
	uint64_t firings;
	uint64_t dropped; /* firings whose output, stack or map entry found no room */
	uint64_t missed;  /* times that the kernel says it did not run the probe, for any process */
	uint64_t recorded; /* events in its map or read from its buffer, of any process */
};

/* "kprobe", "user-stack" and so on. NULL after the last. */
const char *probe_name(size_t index);

/* Returns NULL and fills `error` on failure. The uprobes are on read() in this very binary. */
struct probe *probe_attach(const char *name, enum probe_scope scope, struct probe_error *error);
void probe_detach(struct probe *probe);

/* Totals since it was attached. Returns 0 or a negative errno, and never calls read(). */
int probe_count(struct probe *probe, struct probe_counts *counts);

unsigned int probe_firings_per_read(const struct probe *probe);
/* Whether each read leaves something to be counted in `recorded`. */
bool probe_records(const struct probe *probe);

/*
 * Empty the buffer of "per-event", which drops events once it is full. The descriptor polls as
 * readable when there is something to take. Other probes have -1, and nothing to drain.
 */
void probe_drain(struct probe *probe);
int probe_output_fd(const struct probe *probe);

#endif
