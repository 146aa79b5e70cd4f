/* All of the trace library that differs between architectures. */
#ifndef KERNDRIFT_TRACE_ARCH_H
#define KERNDRIFT_TRACE_ARCH_H

#include "region.h"

#ifdef __x86_64__
#define FENCE "lfence"
#else
#define FENCE "isb"
#endif

#if defined(__x86_64__) && __has_include(<sys/rseq.h>)
#include <sys/rseq.h>
#define HAS_RSEQ
#endif

enum outcome { DONE, AT_LIMIT, NO_RSEQ };

static inline uint64_t kdt_now(void)
{
#if defined(__x86_64__)
	return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
	uint64_t ticks;

	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
#else
#error "the trace library supports x86-64 and arm64"
#endif
}

/*
 * The kernel restarts this if the thread is preempted, moved or signalled before the last store.
 * So it needs no atomic instruction, and a writer that is killed leaves nothing half done.
 */
static inline __attribute__((always_inline)) enum outcome put_on_this_cpu(struct kdt_region *region,
									  uint64_t rest)
{
	enum outcome outcome = NO_RSEQ;
#ifdef HAS_RSEQ
	const ptrdiff_t area = __rseq_offset;

	__asm__ goto(".pushsection __rseq_cs, \"aw\"\n"
		     ".balign 32\n"
		     "3: .long 0, 0\n"
		     ".quad 1f, 2f - 1f, 4f\n"
		     ".popsection\n"
		     "5: leaq 3b(%%rip), %%rax\n"
		     "movq %%rax, %%fs:%c[section](%[area])\n"
		     "1: movl %%fs:%c[cpu](%[area]), %%r8d\n"
		     "cmpl %[cpus], %%r8d\n"
		     "jae %l[leave]\n"
		     "imulq %[stride], %%r8\n"
		     "addq %[rings], %%r8\n"
		     "movq (%%r8), %%r9\n"
		     /* This early, the rest of the work overlaps with it. */
		     "rdtsc\n"
		     "cmpq %c[limit](%%r8), %%r9\n"
		     "jae %l[at_limit]\n"
		     "movq %%r9, %%rcx\n"
		     "andq %[mask], %%rcx\n"
		     "shlq $4, %%rcx\n"
		     "movq %[rest], %c[slots] + 8(%%r8, %%rcx)\n"
		     "incq %%r9\n"
		     "movl %%eax, %c[slots](%%r8, %%rcx)\n"
		     "movl %%edx, %c[slots] + 4(%%r8, %%rcx)\n"
		     "movq %%r9, (%%r8)\n"
		     "2: .pushsection __rseq_failure, \"ax\"\n"
		     ".byte 0x0f, 0xb9, 0x3d\n"
		     ".long %c[signature]\n"
		     "4: jmp 5b\n"
		     ".popsection"
		     :
		     : [area] "r"(area), [rings] "r"(region->rings), [rest] "r"(rest),
		       [cpus] "m"(region->cpus), [stride] "m"(region->stride),
		       [mask] "m"(region->mask), [section] "i"(offsetof(struct rseq, rseq_cs)),
		       [cpu] "i"(offsetof(struct rseq, cpu_id)),
		       [limit] "i"(offsetof(struct kdt_ring, limit)),
		       [slots] "i"(offsetof(struct kdt_ring, slots)), [signature] "i"(RSEQ_SIG)
		     : "rax", "rcx", "rdx", "r8", "r9", "memory", "cc"
		     : leave, at_limit);
	outcome = DONE;
	goto leave;
at_limit:
	outcome = AT_LIMIT;
leave:
	/* The kernel kills a thread that still points into a shared object once it is unloaded. */
	__asm__ volatile("movq $0, %%fs:%c1(%0)"
			 :
			 : "r"(area), "i"(offsetof(struct rseq, rseq_cs))
			 : "memory");
#endif
	return outcome;
}

#endif
