/* Calls of helpers, of the program's own functions, and of helpers that call those back. */
#include <math.h>
#include <sys/param.h>

#include "analysis.h"
#include "helpers.h"

/* bpf_loop refuses more rounds than this. */
enum { MOST_ROUNDS = 1 << 23, LARGEST_ERRNO = 4095 };

/* A callee sees its caller's frame as memory of unknown content. */
static struct value passed(const struct analysis *analysis, struct value value)
{
	if (value.sort == STACK) {
		value.sort = MEMORY;
		value.id = FRAME_IDS + analysis->frames;
	} else if (value.sort != MEMORY && value.sort != MAP) {
		value.id = 0;
	}
	return value.sort == MAYBE_STACK ? ANYTHING : value;
}

/* Given one pointer into the frame, a callee can get at all of it, as container_of() does. */
static void allow_for_writes(struct analysis *analysis, struct state *state, int64_t reach)
{
	analysis->reach = MIN(analysis->reach, reach);
	for (int i = BPF_REG_1; i <= BPF_REG_5; i++)
		if (reaches_stack(&state->registers[i]))
			forget_stack(state, reach, 0);
}

static void enter(struct analysis *analysis, struct state *state, struct summary *callee,
		  uint32_t rounds)
{
	allow_for_writes(analysis, state, callee->reach);
	state->path->callee = callee;
	state->path->rounds = rounds;
	state->open |= callee->open;
}

static struct value call_function(struct analysis *analysis, struct state *state, uint32_t at)
{
	struct value arguments[ARGUMENTS];
	struct summary *callee;

	for (int i = 0; i < ARGUMENTS; i++)
		arguments[i] = passed(analysis, state->registers[BPF_REG_1 + i]);
	callee = summarise(analysis, at, analysis->code->ops[at].target, arguments);
	enter(analysis, state, callee, 1);
	charge(state, callee->cost);
	return callee->result;
}

static struct cost price(struct analysis *analysis, struct state *state, uint32_t at,
			 bool per_iteration)
{
	int helper = analysis->code->ops[at].insn.imm;
	struct cost cost;
	const char *problem = price_call(analysis->prices, analysis->code, helper, per_iteration,
					 state->registers, &cost);

	if (problem)
		note_unknown(analysis, state, at, "bpf_%s %s", helper_name(helper), problem);
	return cost;
}

/* Any result but zero ends the rounds. `rounds` has no upper bound if `high` is negative. */
static void call_back(struct analysis *analysis, struct state *state, uint32_t at,
		      const struct value *arguments, struct value rounds)
{
	struct value callback = state->registers[BPF_REG_2], result;
	struct summary *callee;
	struct cost round;
	int64_t calls;

	if (callback.sort != CALLBACK || callback.low != callback.high) {
		note_unknown(analysis, state, at, "its callback is not known before it runs");
		allow_for_writes(analysis, state, -STACK_BYTES);
		return;
	}
	callee = summarise(analysis, at, (unsigned int)callback.low, arguments);
	round = price(analysis, state, at, true);
	result = zero_extended(callee->result, 32);
	if (callee->result.sort != NUMBER || callee->result.low || callee->result.high)
		rounds.low = MIN(rounds.low, 1);
	if (result.low > 0 && rounds.high && analysis->code->ops[at].insn.imm == BPF_FUNC_loop)
		rounds.high = 1;
	if (rounds.high < 0) {
		note_unknown(analysis, state, at, "bpf_%s has no known bound on its rounds",
			     helper_name(analysis->code->ops[at].insn.imm));
		rounds.high = MAX(rounds.low, 1);
	}
	/* On the way to its first element, all of a map's buckets may be searched. */
	calls = result.low > 0 ? MIN(rounds.high, 1) : rounds.high;
	enter(analysis, state, callee, (uint32_t)calls);
	/* The price of a round has the callback's prologue in it, which the summary has too. */
	charge(state,
	       (struct cost){ (double)rounds.low *
				      fmax(0, round.best + callee->cost.best -
						      analysis->prices->kinds[KIND_CALL].best),
			      (double)rounds.high * round.worst +
				      (double)calls * callee->cost.worst });
}

static void loop(struct analysis *analysis, struct state *state, uint32_t at)
{
	struct value rounds = zero_extended(state->registers[BPF_REG_1], 32);
	const struct value arguments[ARGUMENTS] = { ranged(NUMBER, 0, MAX(0, rounds.high - 1)),
						    passed(analysis, state->registers[BPF_REG_3]),
						    ANYTHING, ANYTHING, ANYTHING };
	struct value flags = state->registers[BPF_REG_4];

	if (rounds.low > MOST_ROUNDS || !rounds.high)
		return;
	if (rounds.high > MOST_ROUNDS || flags.sort != NUMBER || flags.low || flags.high)
		rounds.low = 0;
	if (rounds.high > MOST_ROUNDS)
		rounds.high = -1;
	call_back(analysis, state, at, arguments, rounds);
}

static void iterate_map(struct analysis *analysis, struct state *state, uint32_t at)
{
	struct value map = state->registers[BPF_REG_1], rounds = ranged(NUMBER, 0, -1);
	struct value arguments[ARGUMENTS] = { passed(analysis, map), ranged(MEMORY, 0, 0),
					      ranged(MEMORY, 0, 0),
					      passed(analysis, state->registers[BPF_REG_3]),
					      ANYTHING };

	arguments[1].id = ELEMENT_IDS;
	arguments[2].id = ELEMENT_IDS + 1;
	for (int64_t i = map.low; map.sort == MAP && i <= map.high; i++) {
		const struct map *one = &analysis->code->maps[i];
		bool is_full =
			one->type == BPF_MAP_TYPE_ARRAY || one->type == BPF_MAP_TYPE_PERCPU_ARRAY;

		if (!may_be_map(&map, i))
			continue;
		/* Its loader sets its size. */
		if (!one->entries) {
			rounds.high = -1;
			break;
		}
		rounds.low = is_full && map.low == map.high ? one->entries : 0;
		rounds.high = MAX(rounds.high, one->entries);
	}
	call_back(analysis, state, at, arguments, rounds);
}

static void write_through(struct analysis *analysis, struct state *state, struct value pointer,
			  int64_t bytes)
{
	note_write(analysis, pointer, 0);
	if (reaches_stack(&pointer))
		forget_stack(state, pointer.low, pointer.sort == STACK ? pointer.high + bytes : 0);
}

static void write_through_any(struct analysis *analysis, struct state *state)
{
	for (int i = BPF_REG_1; i <= BPF_REG_5; i++)
		write_through(analysis, state, state->registers[i], STACK_BYTES);
}

static struct value call_helper(struct analysis *analysis, struct state *state, uint32_t at)
{
	int helper = analysis->code->ops[at].insn.imm;
	struct signature signature = signature_of(helper);
	struct value found = ranged(MEMORY, 0, 0),
		     size = zero_extended(state->registers[signature.size], 32);

	if (helper == BPF_FUNC_tail_call)
		note_unknown(analysis, state, at, "bpf_tail_call goes on in another program");
	else
		charge(state, price(analysis, state, at, false));
	if (!signature.known)
		write_through_any(analysis, state);
	if (signature.written) {
		write_through(analysis, state, state->registers[signature.written], size.high);
		return ranged(NUMBER, -LARGEST_ERRNO, size.high);
	}
	if (helper == BPF_FUNC_loop)
		loop(analysis, state, at);
	if (helper == BPF_FUNC_for_each_map_elem)
		iterate_map(analysis, state, at);
	if (helper != BPF_FUNC_map_lookup_elem && helper != BPF_FUNC_ringbuf_reserve)
		return ANYTHING;
	found.id = ++analysis->last_id;
	return found;
}

void execute_call(struct analysis *analysis, struct state *state, uint32_t at)
{
	const struct op *op = &analysis->code->ops[at];
	bool is_helper = op->insn.code == (BPF_JMP | BPF_CALL) && !op->insn.src_reg && !op->link;
	struct value result = ANYTHING;

	if (op->link == LINK_FUNCTION) {
		result = call_function(analysis, state, at);
	} else if (is_helper && helper_name(op->insn.imm)) {
		result = call_helper(analysis, state, at);
	} else {
		if (is_helper)
			note_unknown(analysis, state, at, "helper %d has not been measured",
				     op->insn.imm);
		else
			note_unknown(analysis, state, at,
				     "the kernel's function %.100s has not been measured",
				     op->symbol ? op->symbol : "behind a pointer");
		write_through_any(analysis, state);
	}
	for (int i = BPF_REG_1; i <= BPF_REG_5; i++)
		state->registers[i] = ANYTHING;
	state->registers[BPF_REG_0] = result;
}
