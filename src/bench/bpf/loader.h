/*
 * libbpf inside a benchmark. What the kernel lacks or forbids skips the benchmark with the reason,
 * and any other error fails it.
 */
#ifndef KERNDRIFT_BPF_LOADER_H
#define KERNDRIFT_BPF_LOADER_H

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "../bench.h"

/* Build programs/NAME.bpf.c into the binary, for OPEN_EMBEDDED(NAME). Once in all the sources. */
#define EMBED_BPF(name)                                                                    \
	__asm__(".pushsection .rodata\n.balign 8\nbpf_" #name "_start:\n"                  \
		".incbin \"src/bench/bpf/programs/" #name ".bpf.o\"\nbpf_" #name "_end:\n" \
		".popsection");                                                            \
	extern const char bpf_##name##_start[], bpf_##name##_end[]
#define OPEN_EMBEDDED(name) \
	open_bpf(#name, bpf_##name##_start, (size_t)(bpf_##name##_end - bpf_##name##_start))

/* Skip unless this process may load tracing programs, and quieten libbpf. Call it first. */
void need_bpf(void);
/* The same outside a benchmark: returns the reason, or NULL. */
const char *bpf_refusal(void);
bool bpf_has_globals(void);

/* The calling thread as programs see it, which in a container is not what gettid() says. */
uint32_t bpf_thread_id(void);
/* How often the kernel did not run an attached program when it was due, as far as it tells. */
uint64_t bpf_missed(const struct bpf_program *program, const struct bpf_link *link);

/* Every program starts out as not to be loaded: choose with use_program(). */
struct bpf_object *open_bpf(const char *name, const void *elf, size_t size);
struct bpf_program *use_program(struct bpf_object *object, const char *name);

/* The last thing that libbpf warned of, on one line. */
const char *bpf_warning(void);

#endif
