/* Programs made of any bytes: the analysis must not crash, and no run may lie outside its answer.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../src/bpf-estimate/analysis.h"
#include "bpf_machine.h"

enum { MOST_OPS = 400, MOST_FUNCTIONS = 4, RUNS = 12, PATIENCE = 3000, WORD = 8 };

static struct op ops[MOST_OPS];
static struct function functions[MOST_FUNCTIONS];
static struct map maps[] = { { "array", BPF_MAP_TYPE_ARRAY, 4, 8, 5 },
			     { "hash", BPF_MAP_TYPE_HASH, 8, 64, 0 } };
static struct code code = { ops, functions, maps, .map_count = 2 };

#define ROW(name, each, ...)                                                                    \
	{                                                                                       \
		.cost = { each, each }, .helper = BPF_FUNC_##name, .smaller = -1, .larger = -1, \
		__VA_ARGS__                                                                     \
	}

static struct price rows[] = {
	ROW(map_lookup_elem, 1, .map_type = -1),
	ROW(get_prandom_u32, 1, .map_type = -1),
	ROW(probe_read_kernel, 1, .map_type = -1, .size_from = BPF_REG_2, .size = 512),
	ROW(for_each_map_elem, 1, .map_type = BPF_MAP_TYPE_ARRAY, .size_from = SIZE_KEY, .size = 4),
	ROW(loop, 1, .map_type = -1),
	ROW(loop, 0, .map_type = -1, .per_iteration = true),
};

void refuse(const char *format, ...)
{
	abort();
}

static struct op *add(int opcode, int target, int source, int offset, int constant)
{
	ops[code.op_count] = (struct op){ .insn = { (uint8_t)opcode, target & 15, source & 15,
						    (int16_t)offset, constant } };
	functions[code.function_count - 1].count++;
	return &ops[code.op_count++];
}

static void link_to(struct op *op, enum link link, unsigned int target)
{
	op->link = link;
	op->target = target;
}

/* Eight bytes make one instruction as they are, or a few that are likely to be valid. */
static void add_word(const uint8_t *w)
{
	static const int edges[] = { 31, 32, 63, 255, -8, -16, INT32_MAX, INT32_MIN };
	static const int tests[] = { BPF_JEQ,  BPF_JNE,	 BPF_JGT,  BPF_JGE,  BPF_JLT, BPF_JLE,
				     BPF_JSGT, BPF_JSGE, BPF_JSLT, BPF_JSLE, BPF_JSET };
	int target = (int[]){ 0, 6, 7, 8 }[w[2] % 4],
	    source = (int[]){ 0, 6, 7, 8, 1, 2 }[w[3] % 6];
	int constant = w[4] < 200 ? w[4] % 14 - 2 : edges[w[4] % 8], of_two = w[5] & BPF_X,
	    size = w[5] & BPF_DW;
	int test = (w[5] & 1 ? BPF_JMP : BPF_JMP32) | tests[w[1] % 11],
	    alu = w[5] & 3 ? BPF_ALU64 : BPF_ALU;
	int base = w[6] & 3 ? 10 : 9,
	    slot = base == 9 ? -8 * (w[7] % 2) : -8 * (1 + w[7] % 3) + (size == BPF_W) * (w[6] & 4);
	unsigned int callee = code.function_count + w[1] % 2;

	switch (w[0] % 32) {
	case 0:
		if (w[0] < 192)
			break;
		link_to(add(w[1], w[2], w[2] >> 4, (int8_t)w[3], (int8_t)w[4] + w[5] % 2 * 181),
			w[6] % 8 > LINK_PATCHED ? LINK_NONE : w[6] % 8, w[7] % 2);
		break;
	case 1 ... 8:
		add(alu | (w[1] % 13) << 4 | of_two, target, source, w[7] > 240 ? 8 << w[6] % 3 : 0,
		    constant);
		break;
	case 9 ... 12:
		add(alu | BPF_MOV | of_two, target, source, 0, constant);
		break;
	case 13 ... 17:
		add(test | of_two, target, source, w[7] % 5 - (w[6] > 230) * 6, constant);
		break;
	case 18 ... 19:
		add(alu | BPF_ADD, target, 0, 0, w[6] % 2 ? 1 : -1);
		add(test | of_two, target, source, -2 - w[7] % 4, constant);
		break;
	case 20 ... 22:
		add((w[1] & 1 ? BPF_STX : BPF_ST) | BPF_MEM | size, base, w[3] > 230 ? 9 : source,
		    slot, constant);
		break;
	case 23 ... 25:
		add(BPF_LDX | (w[1] > 200 ? MODE_SIGN_EXTEND : BPF_MEM) | size,
		    w[3] > 230 ? 9 : target, base, slot, 0);
		break;
	case 26:
		add(BPF_ALU64 | BPF_MOV | BPF_X, 9, w[1] % 4 ? 10 : 1, 0, 0);
		add(BPF_ALU64 | BPF_ADD, 9, 0, 0, w[1] % 4 ? -8 * (1 + w[7] % 3) : 0);
		break;
	case 27:
		add(BPF_ALU64 | BPF_MOV | BPF_X, 1, w[6] & 1 ? 9 : source, 0, 0);
		add(BPF_ALU64 | BPF_MOV, 2, 0, 0, w[7] % 17);
		if (w[6] & 2)
			link_to(add(BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, 0), LINK_FUNCTION,
				callee);
		else
			add(BPF_JMP | BPF_CALL, 0, 0, 0,
			    w[6] & 1 ? BPF_FUNC_probe_read_kernel : BPF_FUNC_get_prandom_u32);
		break;
	case 28:
		add(BPF_ALU64 | BPF_MOV | of_two, 1, source, 0, constant);
		link_to(add(BPF_LD | BPF_IMM | BPF_DW, 2, BPF_PSEUDO_FUNC, 0, 0), LINK_FUNCTION,
			callee);
		add(0, 0, 0, 0, 0);
		add(BPF_ALU64 | BPF_MOV | BPF_X, 3, 9, 0, 0);
		add(BPF_ALU64 | BPF_MOV, 4, 0, 0, w[7] > 250);
		add(BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_loop);
		break;
	case 29:
		add(BPF_ALU64 | BPF_LSH, target, 0, 0, 32);
		add(BPF_ALU64 | (w[1] & 1 ? BPF_RSH : BPF_ARSH), target, 0, 0, 32);
		break;
	default:
		add(BPF_ALU64 | BPF_AND, target, 0, 0, w[4] % 16);
	}
}

static void build(const uint8_t *bytes, size_t size)
{
	size_t words = size / WORD < 56 ? size / WORD : 56, at = 0;

	code.op_count = code.function_count = 0;
	while (code.function_count < MOST_FUNCTIONS) {
		functions[code.function_count++] =
			(struct function){ "function", code.op_count, 0 };
		add(BPF_ALU64 | BPF_MOV | BPF_X, 9, 10, 0, 0);
		add(BPF_ALU64 | BPF_ADD, 9, 0, 0, -16);
		for (int i = 6; i <= 8; i++)
			add(BPF_ALU64 | (i == 8 ? BPF_AND : BPF_MOV), i, 0, 0, i == 6 ? 0 : 7);
		/* Each function has half of what is left. */
		for (size_t end = at + (words - at + 1) / 2; at < end; at++)
			add_word(bytes + WORD * at);
		for (int i = 0; i < 4; i++)
			add(BPF_ALU64 | BPF_ADD, 6, 0, 0, 0);
		add(BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
	}
	for (size_t i = 0; i < code.op_count; i++)
		if (ops[i].link == LINK_FUNCTION && ops[i].target >= MOST_FUNCTIONS)
			ops[i].target = 0;
}

static _Noreturn void report(long cost, const struct summary *found)
{
	for (size_t i = 0; i < code.op_count; i++)
		fprintf(stderr, "%3zu: %02x r%d r%d %+d %d, link %d to %u\n", i, ops[i].insn.code,
			ops[i].insn.dst_reg, ops[i].insn.src_reg, ops[i].insn.off, ops[i].insn.imm,
			ops[i].link, ops[i].target);
	fprintf(stderr, "a run took %ld, outside %g to %g\n", cost, found->cost.best,
		found->cost.worst);
	abort();
}

/* The interpreter knows neither maps nor the loader's changes. */
static bool can_run(void)
{
	for (size_t i = 0; i < code.op_count; i++) {
		const struct op *op = &ops[i];

		if (op->link == LINK_FUNCTION ? !is_call(&op->insn) && slots_of(&op->insn) == 1
					      : op->link != LINK_NONE)
			return false;
		if (is_call(&op->insn) && !op->link &&
		    (op->insn.src_reg || op->insn.imm == BPF_FUNC_map_lookup_elem))
			return false;
	}
	return true;
}

struct trial try_estimator(const uint8_t *bytes, size_t size)
{
	struct prices prices = { .rows = rows, .row_count = sizeof(rows) / sizeof(rows[0]) };
	struct analysis analysis = { &code, &prices, BPF_PROG_TYPE_KPROBE, .patience = PATIENCE };
	struct trial trial = { 0 };
	struct summary *found;

	for (int i = 0; i < KIND_COUNT; i++) {
		prices.has[i] = true;
		prices.kinds[i] = (struct cost){ 1, 1 };
	}
	build(bytes, size);
	found = estimate(&analysis, 0);
	trial.valid = found;
	trial.bounded = found && !analysis.unknowns;
	if (found)
		json_decref(describe_path(&analysis, found, size % 64));
	for (uint64_t seed = 0; found && seed < RUNS && can_run(); seed++) {
		long cost = interpret(&code, seed * 7919);

		if (cost < 0)
			break;
		if (trial.bounded &&
		    ((double)cost < found->cost.best || (double)cost > found->cost.worst))
			report(cost, found);
		trial.runs += trial.bounded;
		trial.longest = cost > trial.longest ? cost : trial.longest;
	}
	release_analysis(&analysis);
	return trial;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	try_estimator(bytes, size);
	return 0;
}
