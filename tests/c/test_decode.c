#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "../../src/bench/measure/marker.h"
#include "../../src/qemu-plugin/x86.h"

/* The assembler encodes each instruction, so the test does not repeat the decoder's table. */
#define DECODED(text)                                                        \
	({                                                                   \
		const uint8_t *start_, *end_;                                \
		__asm__(".pushsection .rodata; 1: " text "; 2: .popsection;" \
			"lea 1b(%%rip), %0; lea 2b(%%rip), %1"               \
			: "=r"(start_), "=r"(end_));                         \
		decode(start_, (size_t)(end_ - start_));                     \
	})
#define EVENT_IS(text, wanted) assert_int_equal(DECODED(text).event, EVENT_##wanted)
#define EFFECT_IS(text, wanted) assert_int_equal(DECODED(text).effect, EFFECT_##wanted)
#define ACTION_IS(text, wanted) assert_int_equal(DECODED(text).action, ACTION_##wanted)

static void costly_events(void **state)
{
	EVENT_IS("mov %%rsp, %%cr3", CR3_WRITE);
	EVENT_IS("mov %%r9, %%cr3", CR3_WRITE);
	EVENT_IS("verw 8(%%rip)", VERW);
	EVENT_IS("lfence", LFENCE);
	EVENT_IS("wrmsr", MSR_WRITE);
	EVENT_IS("invlpg (%%rdi)", TLB_INVALIDATION);
	EVENT_IS("invpcid (%%rcx), %%rax", TLB_INVALIDATION);
	EVENT_IS("lock incl %%gs:(%%rax)", LOCKED);
	EVENT_IS("xchg %%rax, (%%rdi)", LOCKED);
	EVENT_IS("call *%%r11", INDIRECT_BRANCH);
	EVENT_IS("notrack jmp *(%%rax)", INDIRECT_BRANCH);
	EVENT_IS("rdtsc", RDTSC);
	EVENT_IS("rdtscp", RDTSC);
	EVENT_IS("mfence", SERIALISING);
	EVENT_IS("cpuid", SERIALISING);
	EVENT_IS("mov %%rax, %%cr4", SERIALISING);
	EVENT_IS("rep stosb", REP);
	EVENT_IS("div %%rcx", DIVIDE);
	EVENT_IS("idivl (%%rax)", DIVIDE);
	EVENT_IS("xsaveopt64 (%%rdi)", FPU_STATE);
	EVENT_IS("xrstors64 (%%rdi)", FPU_STATE);
	EVENT_IS("fxrstor (%%rdi)", FPU_STATE);
	EVENT_IS("swapgs", MICROCODED);
	EVENT_IS("stac", MICROCODED);
	EVENT_IS("popfq", MICROCODED);
	EVENT_IS("wrfsbase %%rax", MICROCODED);
}

static void their_harmless_neighbours(void **state)
{
	EVENT_IS("mov %%cr3, %%rax", NONE);
	EVENT_IS("verr (%%rax)", NONE);
	EVENT_IS("sfence", NONE);
	EVENT_IS("mul %%rcx", NONE);
	EVENT_IS("stosb", NONE);
	EVENT_IS("pushfq", NONE);
	EVENT_IS("ldmxcsr (%%rax)", NONE);
	EVENT_IS("clwb (%%rax)", NONE);
	EVENT_IS("rdfsbase %%rax", NONE);
	EVENT_IS("rdrand %%rax", NONE);
	EVENT_IS("xchg %%rbx, %%rcx", NONE);
	EVENT_IS("push (%%rax)", NONE);
	EVENT_IS("incl (%%rax)", NONE);
}

static void control_flow(void **state)
{
	ACTION_IS("call 2f", CALL);
	ACTION_IS("cs call *%%rax", CALL);
	ACTION_IS("jmp *%%rax", NONE);
	ACTION_IS("rep ret", RETURN);
	ACTION_IS("iretq", IRET);
	ACTION_IS("push %%r15", NONE);
	ACTION_IS("rdtscp", RDTSC);
	ACTION_IS("rdtsc", RDTSC);
	ACTION_IS("pause", PAUSE);
	ACTION_IS("nop", NONE);
	ACTION_IS("movsb", NONE);
	ACTION_IS("nopl 0x12345678(%%rax)", NONE);
	assert_int_equal(DECODED("nopl 0x4b444606(%%rax)").operand, MARK_START);
}

static void what_the_simulators_follow(void **state)
{
	EFFECT_IS("jne 2f", BRANCHES);
	EFFECT_IS(".byte 0x0f, 0x85; .long 0", BRANCHES);
	EFFECT_IS("call *%%rax", BRANCHES);
	EFFECT_IS("jmp 2f", NONE);
	EFFECT_IS("hlt", HALTS);
	EFFECT_IS("rep movsq", COPIES);
	EFFECT_IS("rep stosb", FILLS);
	EFFECT_IS("repe cmpsb", NONE);
	EFFECT_IS("addr32 rep stosb", NONE);
	EFFECT_IS("mov %%rdi, %%cr3", LOADS_ROOT);
	EFFECT_IS("mov %%rdi, %%cr4", SETS_PAGING);
	EFFECT_IS("rdmsr", ASKS_MSR);
	assert_int_equal(DECODED("invlpg (%%rdi)").operand, REGISTER_DESTINATION);
	assert_int_equal(DECODED("invlpg (%%rbx)").operand, REGISTER_B);
	assert_int_equal(DECODED("invlpg (%%r12)").operand, 12);
}

static void widths_of_rep(void **state)
{
	assert_int_equal(DECODED("rep movsb").operand, 1);
	assert_int_equal(DECODED("rep stosw").operand, 2);
	assert_int_equal(DECODED("rep movsl").operand, 4);
	assert_int_equal(DECODED("rep stosq").operand, 8);
}

static void any_bytes_are_read_in_bounds(void **state)
{
	static const uint8_t likely[] = { 0xf0, 0xf3, 0x66, 0x48, 0x2e, 0x0f, 0xff, 0xa5 };
	unsigned short seed[3] = { 1, 2, 3 };

	for (int round = 0; round < 20000; round++) {
		size_t length = 1 + (size_t)nrand48(seed) % 16;
		uint8_t *bytes = malloc(length);

		assert_non_null(bytes);
		for (size_t i = 0; i < length; i++)
			bytes[i] = likely[nrand48(seed) % (round % 8 + 1)];
		assert_in_range(decode(bytes, length).event, 0, EVENT_NONE);
		free(bytes);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(costly_events), cmocka_unit_test(their_harmless_neighbours),
		cmocka_unit_test(control_flow),	 cmocka_unit_test(what_the_simulators_follow),
		cmocka_unit_test(widths_of_rep), cmocka_unit_test(any_bytes_are_read_in_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
