/* Going through one function: its blocks in their order, and each loop round by round. */
#include <string.h>

#include "analysis.h"

enum {
	DEEPEST_CALL = 16, /* twice what the verifier allows */
	REMEMBERED = 16,   /* summaries of one function that are looked through */
	/* In units of patience: when every further loop is given up on, and when the program is. */
	WEARY = 4,
	EXHAUSTED = 8,
};

struct walk {
	struct analysis *analysis;
	struct flow *flow;
	struct state *at_exit;
};

static struct state *new_state(struct analysis *analysis, const struct state *like)
{
	struct state *state = analysis->free_states;

	if (state)
		analysis->free_states = state->next_free;
	else
		state = allocate(analysis, 1, sizeof(*state));
	copy_state(state, like);
	return state;
}

static void drop_state(struct analysis *analysis, struct state *state)
{
	state->next_free = analysis->free_states;
	analysis->free_states = state;
}

static void arrive(struct analysis *analysis, struct state **place, struct state *state)
{
	if (*place) {
		merge_state(*place, state, false);
		drop_state(analysis, state);
	} else {
		*place = state;
	}
}

static void begin_step(struct analysis *analysis, struct state *state, uint32_t op)
{
	struct step *step = allocate(analysis, 1, sizeof(*step));

	*step = (struct step){ .before = state->path, .op = op };
	state->path = step;
}

static bool is_one_line(const struct line *one, const struct line *other)
{
	return one == other ||
	       (one && other && one->number == other->number && one->file == other->file);
}

static void branch(struct walk *walk, const struct block *block, struct state *state, uint32_t at)
{
	const struct bpf_insn *insn = &walk->analysis->code->ops[at].insn;
	bool of_two = BPF_SRC(insn->code) == BPF_X, possible[2];
	struct value left[2], right[2];

	for (int taken = 0; taken < 2; taken++) {
		left[taken] = state->registers[insn->dst_reg];
		right[taken] = of_two ? state->registers[insn->src_reg] : EXACTLY(insn->imm);
		possible[taken] = may_hold(insn, taken, &left[taken], &right[taken]);
	}
	for (int taken = 0; taken < 2; taken++) {
		struct state *own;

		if (!possible[taken])
			continue;
		own = !taken && possible[1] ? new_state(walk->analysis, state) : state;
		narrow_register(own, insn->dst_reg, left[taken]);
		if (of_two)
			narrow_register(own, insn->src_reg, right[taken]);
		arrive(walk->analysis, &walk->flow->blocks[block->next[taken]].waiting, own);
	}
}

static void leave(struct walk *walk, const struct block *block, struct state *state, uint32_t at)
{
	struct analysis *analysis = walk->analysis;
	const struct bpf_insn *insn = &analysis->code->ops[at].insn;
	struct cost jump = price_of(analysis, state, at, KIND_JUMP);
	int operation = BPF_OP(insn->code);

	/* An exit is the epilogue, or a jump to it. A jump to the next instruction is dropped. */
	if (operation == BPF_EXIT || block->next[1] == block - walk->flow->blocks + 1)
		jump.best = 0;
	charge(state, jump);
	if (operation == BPF_EXIT) {
		arrive(analysis, &walk->at_exit, state);
	} else if (operation == BPF_JA) {
		arrive(analysis, &walk->flow->blocks[block->next[1]].waiting, state);
	} else {
		if (operation == JUMP_MAY_GOTO)
			note_unknown(analysis, state, at, "may_goto has not been measured");
		branch(walk, block, state, at);
	}
}

/* A load beyond the packet ends the program, and a tail call need not come back. */
static void end_early(struct walk *walk, const struct state *state, const struct bpf_insn *insn)
{
	bool is_tail_call = is_call(insn) && !insn->src_reg && insn->imm == BPF_FUNC_tail_call;
	struct state *ended;

	if (!is_tail_call && (BPF_CLASS(insn->code) != BPF_LD || slots_of(insn) == 2))
		return;
	ended = new_state(walk->analysis, state);
	ended->registers[BPF_REG_0] = ANYTHING;
	arrive(walk->analysis, &walk->at_exit, ended);
}

static void walk_block(struct walk *walk, struct block *block)
{
	struct analysis *analysis = walk->analysis;
	const struct op *ops = analysis->code->ops;
	struct state *state = block->waiting;

	analysis->work += state ? block->end - block->start : 1;
	if (analysis->work > EXHAUSTED * analysis->patience + analysis->code->op_count)
		give_up(analysis, block->start, "lies further than the verifier would go");
	if (!state)
		return;
	block->waiting = NULL;
	for (uint32_t at = block->start; at < block->end; at += slots_of(&ops[at].insn)) {
		const struct op *first = &ops[state->path->op];

		if (at == block->start || is_call(&ops[at].insn) || is_call(&first->insn) ||
		    !is_one_line(first->line, ops[at].line))
			begin_step(analysis, state, at);
		if (is_jump_or_exit(&ops[at].insn)) {
			leave(walk, block, state, at);
			return;
		}
		if (is_call(&ops[at].insn))
			execute_call(analysis, state, at);
		else
			execute(analysis, state, at);
		end_early(walk, state, &ops[at].insn);
	}
	arrive(analysis, &walk->flow->blocks[block->next[0]].waiting, state);
}

static void walk_range(struct walk *walk, uint32_t from, uint32_t to);

/* For a loop without a bound: returns false once a round has nothing that the last had not. */
static bool widen(struct state *before, struct state *round)
{
	struct state wider;

	copy_state(&wider, before);
	merge_state(&wider, round, true);
	wider.cost.best = round->cost.best;
	copy_state(round, &wider);
	return !same_state(before, round, true);
}

static void walk_loop(struct walk *walk, uint32_t place)
{
	struct analysis *analysis = walk->analysis;
	struct block *head = &walk->flow->blocks[walk->flow->order[place]];
	uint64_t begun = analysis->work - analysis->wasted;
	struct state *before = NULL;

	do {
		struct state *round = head->waiting;

		if (round && before) {
			/* What an inner loop wasted is not held against this one. */
			uint64_t spent = analysis->work - analysis->wasted - begun;

			if (!head->unbounded && (spent > analysis->patience ||
						 analysis->work > WEARY * analysis->patience ||
						 same_state(before, round, false))) {
				head->unbounded = true;
				analysis->wasted += spent;
				note_unknown(analysis, round, head->start,
					     "a loop has no known bound");
			}
			if (head->unbounded && !widen(before, round)) {
				drop_state(analysis, round);
				head->waiting = NULL;
				break;
			}
			drop_state(analysis, before);
		}
		if (round)
			before = new_state(analysis, round);
		walk_block(walk, head);
		walk_range(walk, place + 1, walk->flow->loop_end[place]);
	} while (head->waiting);
	if (before)
		drop_state(analysis, before);
}

static void walk_range(struct walk *walk, uint32_t from, uint32_t to)
{
	const struct flow *flow = walk->flow;

	while (from < to) {
		if (flow->loop_end[from]) {
			walk_loop(walk, from);
			from = flow->loop_end[from];
		} else {
			walk_block(walk, &flow->blocks[flow->order[from++]]);
		}
	}
}

static struct summary *recall(const struct flow *flow, const struct value *arguments)
{
	struct summary *known = flow->summaries;

	for (int age = 0; known && age < REMEMBERED; known = known->older, age++) {
		int i = 0;

		while (i < ARGUMENTS && same_bounds(&known->arguments[i], &arguments[i]) &&
		       known->arguments[i].id == arguments[i].id)
			i++;
		if (i == ARGUMENTS)
			return known;
	}
	return NULL;
}

static void start(struct walk *walk, const struct value *arguments)
{
	struct analysis *analysis = walk->analysis;
	struct block *entry = &walk->flow->blocks[0];
	struct state state = { .depth = 0 };

	for (int i = 0; i < MAX_BPF_REG; i++)
		state.registers[i] = i >= BPF_REG_1 && i <= BPF_REG_5 ? arguments[i - 1] : ANYTHING;
	state.registers[BPF_REG_10] = ranged(STACK, 0, 0);
	begin_step(analysis, &state, entry->start);
	charge(&state,
	       price_of(analysis, &state, entry->start, analysis->frames ? KIND_CALL : KIND_ENTRY));
	entry->waiting = new_state(analysis, &state);
}

struct summary *summarise(struct analysis *analysis, uint32_t caller, unsigned int function,
			  const struct value *arguments)
{
	struct walk walk = { analysis, analysis->flows[function], NULL };
	int64_t callers_reach = analysis->reach;
	struct summary *summary;

	if (!walk.flow)
		walk.flow = analysis->flows[function] =
			flow_of(analysis, &analysis->code->functions[function]);
	if (walk.flow->running || analysis->frames == DEEPEST_CALL)
		give_up(analysis, caller, "calls in a circle, or too deep");
	summary = recall(walk.flow, arguments);
	if (summary)
		return summary;

	start(&walk, arguments);
	walk.flow->running = true;
	analysis->frames++;
	analysis->reach = 0;
	walk_range(&walk, walk.flow->first, walk.flow->count);
	analysis->frames--;
	walk.flow->running = false;

	summary = allocate(analysis, 1, sizeof(*summary));
	*summary = (struct summary){ walk.flow->summaries, .result = ANYTHING, .open = true };
	memcpy(summary->arguments, arguments, sizeof(summary->arguments));
	summary->reach = analysis->reach;
	analysis->reach = callers_reach;
	walk.flow->summaries = summary;
	if (walk.at_exit) {
		if (!reaches_stack(&walk.at_exit->registers[BPF_REG_0]))
			summary->result = walk.at_exit->registers[BPF_REG_0];
		/* The summary may stand for several calls, whose results need not be equal. */
		summary->result.id = 0;
		summary->cost = walk.at_exit->cost;
		summary->path = walk.at_exit->path;
		summary->open = walk.at_exit->open;
		drop_state(analysis, walk.at_exit);
	}
	return summary;
}
