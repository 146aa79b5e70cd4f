/*
 * One kind of thing that a config attaches. Its functions run in the holder's process, where
 * skip() says that the kernel lacks a hook and fail() that something is wrong.
 */
#ifndef KERNDRIFT_BPF_ATTACH_KIND_H
#define KERNDRIFT_BPF_ATTACH_KIND_H

#include "../../harness/harness.h"
#include "../loader.h"

/* `wanted` is the job's value under `key`, and a `report` takes the fields of
 * docs/reference/formats.md. */
struct attach_kind {
	const char *key;
	/* What is no part of the cost of attaching, such as finding names. */
	void (*prepare)(const struct harness *harness, const json_t *wanted);
	void (*attach)(void);
	/* Prove that it is attached, and say how. Returns the id of a map of firings, or zero. */
	uint32_t (*attached)(const struct harness *harness, json_t *report);
	/* Optional: read the counts, for the first, second or third time. */
	void (*look)(int number);
	/* Optional: return once `fd` is readable, taking the programs' output meanwhile. */
	void (*serve)(int fd);
	void (*detach)(void);
	/* Optional. */
	void (*detached)(json_t *report);
};

/*
 * Reading counts fires probes too. So they are read once before the benchmarks and twice after,
 * and this gives what the benchmarks alone added.
 */
enum { LOOKS = 3 };
static inline json_int_t between_looks(const uint64_t seen[LOOKS])
{
	uint64_t all = seen[1] - seen[0], own = seen[2] - seen[1];

	return all > own ? (json_int_t)(all - own) : 0;
}

extern const struct attach_kind attach_scenario, attach_probe, attach_object;

#endif
