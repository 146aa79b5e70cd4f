#include "x86.h"

#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>

#include "../bench/measure/marker.h"

enum { LONGEST = 15, MARKER_LENGTH = 7 };

struct prefixes {
	bool lock, rep, word, quad;
	bool high_base; /* the base register is one of r8 to r15 */
	bool elsewhere; /* addresses are short, or relative to fs or gs */
};

static unsigned int extension(uint8_t modrm)
{
	return modrm >> 3 & 7;
}

static bool in_memory(uint8_t modrm)
{
	return modrm < 0xc0;
}

static const uint8_t *read_prefixes(const uint8_t *at, struct prefixes *found)
{
	for (;; at++) {
		if (*at == 0xf0)
			found->lock = true;
		else if (*at == 0xf2 || *at == 0xf3)
			found->rep = true;
		else if (*at == 0x66)
			found->word = true;
		else if ((*at & 0xf0) == 0x40)
			found->quad = *at & 8, found->high_base = *at & 1;
		else if (*at == 0x64 || *at == 0x65 || *at == 0x67)
			found->elsewhere = true;
		else if (!*at || !strchr("\x26\x2e\x36\x3e", *at))
			return at;
	}
}

static bool is_string(uint8_t opcode)
{
	return (opcode >= 0xa4 && opcode <= 0xa7) || (opcode >= 0xaa && opcode <= 0xaf) ||
	       (opcode >= 0x6c && opcode <= 0x6f);
}

/* Here and below, `op` follows the 0x0f. */
static bool reads_counter(const uint8_t *op)
{
	return op[0] == 0x31 || (op[0] == 0x01 && op[1] == 0xf9); /* rdtsc, rdtscp */
}

/* mfence, cpuid, serialize, and a move to another control register than CR3. */
static bool serialises(const uint8_t *op, struct prefixes prefixes)
{
	bool bare = !prefixes.rep && !prefixes.word;

	return (op[0] == 0xae && op[1] == 0xf0 && bare) || op[0] == 0xa2 ||
	       (op[0] == 0x01 && op[1] == 0xe8 && bare) || op[0] == 0x22;
}

/* fxsave, xsave and their variants, and what restores from them. */
static bool moves_fpu_state(const uint8_t *op, struct prefixes prefixes)
{
	unsigned int which = op[0] == 0xae ? 0x73 : op[0] == 0xc7 ? 0x38 : 0;

	return in_memory(op[1]) && !prefixes.word && !prefixes.rep && which >> extension(op[1]) & 1;
}

/* clac, stac, swapgs, wrpkru, and writing the base of fs or gs. */
static bool is_microcoded(const uint8_t *op, struct prefixes prefixes)
{
	if (op[0] == 0xae)
		return prefixes.rep && !in_memory(op[1]) && extension(op[1]) / 2 == 1;
	return op[0] == 0x01 && op[1] && strchr("\xca\xcb\xf8\xef", op[1]);
}

static enum event escaped_event(const uint8_t *op, struct prefixes prefixes)
{
	if (op[0] == 0x22 && extension(op[1]) == 3)
		return EVENT_CR3_WRITE;
	if (op[0] == 0x00 && extension(op[1]) == 5)
		return EVENT_VERW;
	if (op[0] == 0xae && op[1] == 0xe8 && !prefixes.rep)
		return EVENT_LFENCE;
	if (op[0] == 0x30 || (op[0] == 0x01 && op[1] == 0xc6 && !prefixes.rep)) /* wrmsr(ns) */
		return EVENT_MSR_WRITE;
	if (op[0] == 0x01 && extension(op[1]) == 7 && in_memory(op[1])) /* invlpg */
		return EVENT_TLB_INVALIDATION;
	if (op[0] == 0x38 && op[1] == 0x82) /* invpcid */
		return EVENT_TLB_INVALIDATION;
	if (reads_counter(op))
		return EVENT_RDTSC;
	if (serialises(op, prefixes))
		return EVENT_SERIALISING;
	if (moves_fpu_state(op, prefixes))
		return EVENT_FPU_STATE;
	return is_microcoded(op, prefixes) ? EVENT_MICROCODED : EVENT_NONE;
}

static enum event event_of(const uint8_t *op, struct prefixes prefixes)
{
	/* An xchg with memory locks without the prefix. */
	if (prefixes.lock || ((op[0] & 0xfe) == 0x86 && in_memory(op[1])))
		return EVENT_LOCKED;
	if (op[0] == 0xff && extension(op[1]) >= 2 && extension(op[1]) <= 5)
		return EVENT_INDIRECT_BRANCH;
	if (prefixes.rep && is_string(op[0]))
		return EVENT_REP;
	if ((op[0] & 0xfe) == 0xf6 && extension(op[1]) >= 6)
		return EVENT_DIVIDE;
	if (op[0] == 0x9d || op[0] == 0x8e) /* popf, and loading a segment */
		return EVENT_MICROCODED;
	return op[0] == 0x0f ? escaped_event(op + 1, prefixes) : EVENT_NONE;
}

static enum effect effect_of(const uint8_t *op, struct prefixes prefixes, enum event event)
{
	bool escaped = op[0] == 0x0f;

	if (event == EVENT_INDIRECT_BRANCH || (op[0] & 0xf0) == 0x70 || (op[0] & 0xfc) == 0xe0 ||
	    (escaped && (op[1] & 0xf0) == 0x80))
		return EFFECT_BRANCHES;
	if (event == EVENT_REP && !prefixes.elsewhere)
		return (op[0] & 0xfe) == 0xa4	? EFFECT_COPIES
		       : (op[0] & 0xfe) == 0xaa ? EFFECT_FILLS
						: EFFECT_NONE;
	if (event == EVENT_CR3_WRITE)
		return EFFECT_LOADS_ROOT;
	if (event == EVENT_TLB_INVALIDATION && op[1] == 0x01)
		return EFFECT_INVALIDATES;
	if (escaped && op[1] == 0x22 && extension(op[2]) == 4)
		return EFFECT_SETS_PAGING;
	if (escaped && op[1] == 0xa2)
		return EFFECT_ASKS_CPUID;
	if (op[0] == 0xf4)
		return EFFECT_HALTS;
	return escaped && op[1] == 0x32 ? EFFECT_ASKS_MSR : EFFECT_NONE;
}

/* The kernel gives an invlpg its address in one register. */
static enum general_register base_register(uint8_t modrm, struct prefixes prefixes)
{
	static const enum general_register encoded[] = {
		REGISTER_A,	REGISTER_COUNT, REGISTER_D,	 REGISTER_B,
		REGISTER_STACK, REGISTER_FRAME, REGISTER_SOURCE, REGISTER_DESTINATION,
	};

	return prefixes.high_base ? 8U + modrm % 8 : encoded[modrm % 8];
}

static enum action action_of(const uint8_t *op, struct prefixes prefixes)
{
	if (op[0] == 0xe8 || (op[0] == 0xff && extension(op[1]) == 2))
		return ACTION_CALL;
	if (op[0] == 0xc3 || op[0] == 0xc2)
		return ACTION_RETURN;
	if (op[0] == 0xcf)
		return ACTION_IRET;
	if (prefixes.rep && is_string(op[0]))
		return ACTION_REP;
	if (op[0] == 0x0f && reads_counter(op + 1))
		return ACTION_RDTSC;
	if (op[0] == 0x90 && prefixes.rep)
		return ACTION_PAUSE;
	return ACTION_NONE;
}

struct decoded decode(const uint8_t *bytes, size_t length)
{
	/* Zeros after the end stop the prefixes, and let an opcode's operands be read unchecked. */
	uint8_t code[LONGEST + 3] = { 0 };
	struct prefixes prefixes = { 0 };
	struct decoded found;
	const uint8_t *op;
	uint32_t marker;

	memcpy(code, bytes, length < LONGEST ? length : LONGEST);
	memcpy(&marker, code + 3, sizeof(marker));
	if (length == MARKER_LENGTH && !memcmp(code, "\x0f\x1f\x80", 3) &&
	    marker >= MARK_BENCHMARK && marker <= MARK_LAST)
		return (struct decoded){ ACTION_MARKER, EVENT_NONE, marker, EFFECT_NONE };

	op = read_prefixes(code, &prefixes);
	found = (struct decoded){ action_of(op, prefixes), event_of(op, prefixes), 0, EFFECT_NONE };
	found.effect = effect_of(op, prefixes, found.event);
	if (found.effect == EFFECT_INVALIDATES)
		found.operand = base_register(op[2], prefixes);
	if (found.action == ACTION_REP)
		found.operand = !(op[0] & 1) ? 1 : prefixes.quad ? 8 : prefixes.word ? 2 : 4;
	return found;
}

/* Names without the asm_ prefix are those of kernels before 5.8. */
static const struct {
	const char *pattern;
	enum role role;
} roles[] = {
	{ "irq_entries_start", ROLE_INTERRUPT_STUBS },
	{ "spurious_entries_start", ROLE_INTERRUPT_STUBS },
	{ "asm_sysvec_*", ROLE_INTERRUPT },
	{ "apic_timer_interrupt", ROLE_INTERRUPT },
	{ "irq_work_interrupt", ROLE_INTERRUPT },
	{ "reschedule_interrupt", ROLE_INTERRUPT },
	{ "call_function_*interrupt", ROLE_INTERRUPT },
	{ "asm_exc_*", ROLE_EXCEPTION },
	{ "page_fault", ROLE_EXCEPTION },
	{ "async_page_fault", ROLE_EXCEPTION },
	{ "entry_SYSCALL_64", ROLE_SYSCALL },
	{ "__switch_to_asm", ROLE_SWITCH },
	{ "__SCT__*", ROLE_TRAMPOLINE },
	{ "__x86_indirect_*thunk_[er]*", ROLE_INDIRECT_THUNK },
	{ "*_return_thunk", ROLE_RETURN_THUNK },
	{ "srso*_safe_ret", ROLE_SAFE_RETURN },
};

enum role role_of(const char *name)
{
	for (size_t i = 0; i < sizeof(roles) / sizeof(roles[0]); i++) {
		const char *pattern = roles[i].pattern;

		if ((*pattern == '*' || *pattern == *name) && !fnmatch(pattern, name, 0))
			return roles[i].role;
	}
	return ROLE_FUNCTION;
}

bool receives_ipi(const char *name)
{
	return strstr(name, "call_function") || strstr(name, "reschedule");
}

bool is_label(const char *name)
{
	return !strncmp(name, "__pfx_", 6) || !strncmp(name, "entry_SYSCALL_64_", 17) ||
	       !strcmp(name, "syscall_return_via_sysret") || !strncmp(name, "entry_SYSRETQ_", 14);
}
