/* A function's basic blocks, and the order in which to go through them. */
#include <sys/param.h>

#include "analysis.h"

enum { DEEPEST_LOOP = 64 };

/* Tarjan's search for strongly connected components, without recursion. */
struct search {
	struct analysis *analysis;
	struct flow *flow;
	struct visit {
		uint32_t number,
			lowest; /* zero until it is reached, and DONE once it has a place */
		unsigned int edge;
	} * visits;
	uint32_t *trail, *open;
	uint32_t last_number, open_count;
	uint32_t place; /* components come last first, so the order is filled from its end */
};

#define DONE UINT32_MAX

static void check(struct analysis *analysis, uint32_t op, size_t left)
{
	const struct bpf_insn *insn = &analysis->code->ops[op].insn;

	if (insn->dst_reg >= MAX_BPF_REG || insn->src_reg >= MAX_BPF_REG)
		give_up(analysis, op, "names no register");
	if (slots_of(insn) > left)
		give_up(analysis, op, "is cut short");
	if (BPF_OP(insn->code) == BPF_JA && is_jump_or_exit(insn) && BPF_SRC(insn->code) == BPF_X)
		give_up(analysis, op, "jumps through a table, which cannot be followed");
}

static int64_t target_of(const struct bpf_insn *insn, uint32_t at)
{
	return (int64_t)at + 1 + (insn->code == (BPF_JMP32 | BPF_JA) ? insn->imm : insn->off);
}

/* Returns, for each instruction, one more than the number of the block that starts there, or 0. */
static uint32_t *find_starts(struct analysis *analysis, const struct function *function,
			     uint32_t *count)
{
	uint32_t *starts = allocate(analysis, function->count + 1, sizeof(*starts));
	const struct op *ops = analysis->code->ops + function->start;

	starts[0] = 1;
	for (uint32_t i = 0; i < function->count; i += slots_of(&ops[i].insn)) {
		int64_t target = target_of(&ops[i].insn, i);

		check(analysis, (uint32_t)function->start + i, function->count - i);
		if (!is_jump_or_exit(&ops[i].insn))
			continue;
		starts[i + 1] = 1;
		if (BPF_OP(ops[i].insn.code) == BPF_EXIT)
			continue;
		if (target < 0 || target >= (int64_t)function->count)
			give_up(analysis, (uint32_t)function->start + i,
				"jumps out of its function");
		starts[target] = 1;
	}
	for (uint32_t i = 0; i < function->count; i += slots_of(&ops[i].insn)) {
		starts[i] = starts[i] ? ++*count : 0;
		if (slots_of(&ops[i].insn) == 2 && starts[i + 1])
			give_up(analysis, (uint32_t)function->start + i,
				"has a jump into its middle");
	}
	return starts;
}

static void find_blocks(struct analysis *analysis, const struct function *function,
			struct flow *flow)
{
	const uint32_t *starts = find_starts(analysis, function, &flow->count);
	const struct op *ops = analysis->code->ops + function->start;
	struct block *block;

	block = flow->blocks = allocate(analysis, flow->count, sizeof(*flow->blocks));
	for (uint32_t i = 0; i < function->count; i += slots_of(&ops[i].insn)) {
		int operation = is_jump_or_exit(&ops[i].insn) ? BPF_OP(ops[i].insn.code) : -1;

		if (starts[i]) {
			block = &flow->blocks[starts[i] - 1];
			block->start = (uint32_t)function->start + i;
		}
		block->end = (uint32_t)function->start + i + slots_of(&ops[i].insn);
		block->next[0] = operation == BPF_JA || operation == BPF_EXIT
					 ? -1
					 : (int32_t)(block - flow->blocks) + 1;
		block->next[1] = operation < 0 || operation == BPF_EXIT
					 ? -1
					 : (int32_t)starts[target_of(&ops[i].insn, i)] - 1;
	}
	if (block->next[0] >= 0)
		give_up(analysis, block->end - 1, "runs off the end of its function");
}

static void close_component(struct search *search, uint32_t head)
{
	const int32_t *next = search->flow->blocks[head].next;
	uint32_t end = search->place, member;

	do {
		member = search->open[--search->open_count];
		search->visits[member].number = search->visits[member].lowest = DONE;
		search->flow->order[--search->place] = member;
		search->flow->loop_end[search->place] = 0;
	} while (member != head);
	if (end - search->place > 1 || next[1] == (int32_t)head)
		search->flow->loop_end[search->place] = end;
}

static void search_from(struct search *search, int32_t next)
{
	struct visit *visits = search->visits;
	uint32_t depth = 0;

	for (;;) {
		struct visit *top;

		if (next >= 0 && !visits[next].number) {
			search->last_number++;
			visits[next] =
				(struct visit){ search->last_number, search->last_number, 0 };
			search->trail[depth++] = search->open[search->open_count++] =
				(uint32_t)next;
			next = -1;
		}
		if (!depth)
			return;
		top = &visits[search->trail[depth - 1]];
		if (next >= 0)
			top->lowest = MIN(top->lowest, visits[next].lowest);
		if (top->edge < 2) {
			next = search->flow->blocks[top - visits].next[top->edge++];
			continue;
		}
		next = (int32_t)search->trail[--depth];
		if (top->lowest == top->number)
			close_component(search, (uint32_t)next);
	}
}

/* Without its head, a loop falls into components again: the loops within it. */
static void order_loops(struct search *search, uint32_t from, uint32_t to, int depth)
{
	struct flow *flow = search->flow;

	for (uint32_t place = from; place < to; place = MAX(place + 1, flow->loop_end[place])) {
		const struct block *head = &flow->blocks[flow->order[place]];

		if (!flow->loop_end[place])
			continue;
		if (depth == DEEPEST_LOOP)
			give_up(search->analysis, head->start, "lies within too many loops");
		search->place = flow->loop_end[place];
		for (uint32_t member = place + 1; member < search->place; member++)
			search->visits[flow->order[member]].number = 0;
		search_from(search, head->next[0]);
		search_from(search, head->next[1]);
		order_loops(search, place + 1, flow->loop_end[place], depth + 1);
	}
}

struct flow *flow_of(struct analysis *analysis, const struct function *function)
{
	struct flow *flow = allocate(analysis, 1, sizeof(*flow));
	struct search search = { analysis, flow, .place = 0 };

	find_blocks(analysis, function, flow);
	flow->order = allocate(analysis, flow->count, sizeof(uint32_t));
	flow->loop_end = allocate(analysis, flow->count, sizeof(uint32_t));
	search.visits = allocate(analysis, flow->count, sizeof(*search.visits));
	search.trail = allocate(analysis, flow->count, sizeof(uint32_t));
	search.open = allocate(analysis, flow->count, sizeof(uint32_t));
	search.place = flow->count;
	search_from(&search, 0);
	flow->first = search.place;
	order_loops(&search, flow->first, flow->count, 0);
	return flow;
}
