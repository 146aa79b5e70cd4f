/*
 * Benchmarks in which each sample fires one BPF program once, down one path.
 * tests/support/bpf_samples.py finds the program in the call tree, and checks the path there.
 */
#ifndef KERNDRIFT_SAMPLE_PATHS_H
#define KERNDRIFT_SAMPLE_PATHS_H

#include "../../src/bench/bpf/loader.h"

struct file {
	const char *start, *end;
};

/* Take in a file under build/. */
#define EMBED_FILE(name, path)                                                                    \
	__asm__(".pushsection .rodata\n.balign 8\n" #name "_start:\n.incbin \"" path "\"\n" #name \
		"_end:\n.popsection");                                                            \
	extern const char name##_start[], name##_end[];                                           \
	static const struct file name = { name##_start, name##_end }

/* `way` is for the set-up and the sample to tell their paths apart by. */
#define SAMPLE_PATH(label, set_up, fire, way)                                                   \
	BENCHMARK(.name = (label), .set = "samples", .summary = "For the tests", .revision = 1, \
		  .samples = 8, .count_samples = 8, .only_by_name = true,                       \
		  .data = &(const int){ way }, .setup = (set_up), .sample = (fire))
#define WAY(run) (*(const int *)(run)->data)

/* Load all the programs of an object as `type`, which older section names do not give. */
void load_sample(const struct run *run, const struct file *object, enum bpf_prog_type type);
struct bpf_program *program_named(const char *name);
int map_named(const char *name);
void empty_map(const char *name);
void set_tail_call(const char *map, int index, const char *program);

void insert_module(const struct file *module);
/* Make a cgroup, and perhaps move into it. Returns its descriptor. */
int new_cgroup(bool enter);

#endif
