/* The kernel functions and tracepoints that a scenario's patterns stand for, as tracefs has them.
 */
#ifndef KERNDRIFT_BPF_HOOKS_H
#define KERNDRIFT_BPF_HOOKS_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

struct hook {
	char *name;
	uint64_t id; /* of a tracepoint */
	bool unsafe; /* a probe on this function can hang the machine */
};

struct hooks {
	struct hook *all;
	size_t count;
};

/*
 * Both skip if the kernel has no such list, and add each pattern that matches nothing to
 * `unmatched`. A pattern that starts with "{fs}" is about the functions of `filesystem`.
 */
struct hooks find_functions(const json_t *patterns, const char *filesystem, json_t *unmatched);
struct hooks find_tracepoints(const json_t *patterns, json_t *unmatched);

#endif
