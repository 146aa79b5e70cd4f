/* What arithmetic, loads and stores do to a state, and what they cost. */
#include <math.h>
#include <sys/param.h>

#include "analysis.h"

static unsigned int bytes_of(const struct bpf_insn *insn)
{
	static const unsigned int bytes[] = {
		[BPF_W >> 3] = 4, [BPF_H >> 3] = 2, [BPF_B >> 3] = 1, [BPF_DW >> 3] = 8
	};

	return bytes[BPF_SIZE(insn->code) >> 3];
}

static struct value constant_of(const struct op *op)
{
	return op->link == LINK_PATCHED ? ANYTHING : EXACTLY(op->insn.imm);
}

/* A copy shares an id with its source, so that a test of one bounds the other. */
static struct value copy_of(struct analysis *analysis, struct value *source)
{
	if (source->sort == NUMBER && !source->id && source->low != source->high)
		source->id = ++analysis->last_id;
	return *source;
}

static enum kind kind_of_arithmetic(const struct bpf_insn *insn)
{
	switch (BPF_OP(insn->code)) {
	case BPF_DIV:
	case BPF_MOD:
		return KIND_DIVIDE;
	case BPF_LSH:
	case BPF_RSH:
	case BPF_ARSH:
		return BPF_SRC(insn->code) == BPF_X ? KIND_SLOW_ALU : KIND_ALU;
	case BPF_MUL:
	case BPF_END:
		return KIND_SLOW_ALU;
	default:
		return KIND_ALU;
	}
}

/* Returns the dearest kind that an access through this pointer may be. */
static enum kind kind_of_access(enum bpf_prog_type type, const struct value *pointer,
				enum kind plain)
{
	bool has_btf = type == BPF_PROG_TYPE_TRACING || type == BPF_PROG_TYPE_LSM ||
		       type == BPF_PROG_TYPE_STRUCT_OPS || type == BPF_PROG_TYPE_EXT;
	bool plain_context = type == BPF_PROG_TYPE_KPROBE || type == BPF_PROG_TYPE_TRACEPOINT ||
			     type == BPF_PROG_TYPE_RAW_TRACEPOINT || type == BPF_PROG_TYPE_TRACING;

	if (pointer->sort == STACK || pointer->sort == MEMORY)
		return plain;
	if (pointer->sort == CONTEXT)
		return plain_context ? plain : KIND_CONTEXT;
	/* A helper can hand any tracing program a task. Sockets' fields are rewritten as a
	 * context's. */
	if (has_btf || plain_context)
		return plain == KIND_LOAD ? KIND_KERNEL_LOAD : plain;
	return type == BPF_PROG_TYPE_XDP ? plain : KIND_CONTEXT;
}

static struct cost price_access(struct analysis *analysis, struct state *state, uint32_t op,
				const struct value *pointer, enum kind plain)
{
	struct cost usual = price_of(analysis, state, op, plain);
	struct cost other =
		price_of(analysis, state, op, kind_of_access(analysis->type, pointer, plain));

	return (struct cost){ fmin(usual.best, other.best), fmax(usual.worst, other.worst) };
}

static struct value wide_constant(const struct op *op)
{
	struct value address = ranged(MEMORY, op->offset, op->offset);

	switch (op->link) {
	case LINK_MAP:
		address = ranged(MAP, op->target, op->target);
		address.id = 1U << op->target % 32;
		return address;
	case LINK_FUNCTION:
		return ranged(CALLBACK, op->target, op->target);
	case LINK_DATA:
		address.id = SECTION_IDS + op->target;
		return address;
	default:
		if (op->link || op->insn.src_reg)
			return ANYTHING;
		return EXACTLY((int64_t)((uint64_t)op[1].insn.imm << 32 | (uint32_t)op->insn.imm));
	}
}

static struct cost load(struct analysis *analysis, struct state *state, uint32_t at)
{
	const struct op *op = &analysis->code->ops[at];
	struct value pointer = state->registers[op->insn.src_reg], found;

	/* CO-RE may change both where it reads and how much. */
	if (op->link == LINK_PATCHED)
		found = ANYTHING;
	else
		found = load_through(state, pointer, op->insn.off, bytes_of(&op->insn));
	if (BPF_MODE(op->insn.code) == MODE_SIGN_EXTEND && op->link != LINK_PATCHED)
		found = sign_extended(found, 8 * bytes_of(&op->insn));
	state->registers[op->insn.dst_reg] = found;
	return price_access(analysis, state, at, &pointer, KIND_LOAD);
}

void note_write(struct analysis *analysis, struct value pointer, int offset)
{
	if (pointer.sort == MEMORY && pointer.id >= FRAME_IDS && pointer.id < SECTION_IDS)
		analysis->reach = MIN(analysis->reach, pointer.low + offset);
	else if (pointer.sort == MEMORY ? !pointer.id
					: pointer.sort == NUMBER || pointer.sort == MAYBE_STACK)
		analysis->reach = -STACK_BYTES;
}

static struct cost store(struct analysis *analysis, struct state *state, uint32_t at)
{
	const struct op *op = &analysis->code->ops[at];
	struct value pointer = state->registers[op->insn.dst_reg],
		     *source = &state->registers[op->insn.src_reg];
	unsigned int bytes = bytes_of(&op->insn);

	note_write(analysis, pointer, op->link == LINK_PATCHED ? -STACK_BYTES : op->insn.off);
	if (op->link == LINK_PATCHED && reaches_stack(&pointer))
		pointer = ranged(MAYBE_STACK, -STACK_BYTES, INT64_MAX);
	if (BPF_MODE(op->insn.code) != BPF_ATOMIC) {
		store_through(state, pointer, op->insn.off, bytes,
			      BPF_CLASS(op->insn.code) == BPF_ST ? constant_of(op)
								 : copy_of(analysis, source));
		return price_access(analysis, state, at, &pointer, KIND_STORE);
	}
	store_through(state, pointer, op->insn.off, bytes, ANYTHING);
	/* Beyond a byte are the loads that acquire, whose pointer is their source. */
	if (op->insn.imm > UINT8_MAX)
		state->registers[op->insn.dst_reg] = either(pointer, ANYTHING);
	else if (op->insn.imm == BPF_CMPXCHG)
		state->registers[BPF_REG_0] = ANYTHING;
	else if (op->insn.imm & BPF_FETCH)
		*source = ANYTHING;
	return price_of(analysis, state, at, KIND_ATOMIC);
}

void execute(struct analysis *analysis, struct state *state, uint32_t at)
{
	const struct op *op = &analysis->code->ops[at];
	struct value *registers = state->registers, *target = &registers[op->insn.dst_reg], right;

	switch (BPF_CLASS(op->insn.code)) {
	case BPF_ALU:
	case BPF_ALU64:
		if (BPF_OP(op->insn.code) > BPF_END)
			give_up(analysis, at, "is of no known kind");
		right = BPF_SRC(op->insn.code) == BPF_X
				? copy_of(analysis, &registers[op->insn.src_reg])
				: constant_of(op);
		*target = computed(&op->insn, *target, right);
		charge(state, price_of(analysis, state, at, kind_of_arithmetic(&op->insn)));
		break;
	case BPF_LDX:
		charge(state, load(analysis, state, at));
		break;
	case BPF_ST:
	case BPF_STX:
		charge(state, store(analysis, state, at));
		break;
	default:
		if (slots_of(&op->insn) == 2) {
			*target = wide_constant(op);
			charge(state, price_of(analysis, state, at, KIND_ALU));
			break;
		}
		if (BPF_MODE(op->insn.code) != BPF_ABS && BPF_MODE(op->insn.code) != BPF_IND)
			give_up(analysis, at, "is of no known kind");
		for (int i = BPF_REG_1; i <= BPF_REG_5; i++)
			registers[i] = ANYTHING;
		registers[BPF_REG_0] = zero_extended(ANYTHING, 8 * bytes_of(&op->insn));
		charge(state, price_of(analysis, state, at, KIND_PACKET));
	}
}
