/*
 * The best and the worst runtime of a program, by running it on bounds in place of numbers.
 *
 * Paths are merged wherever they meet, keeping the least cost, the greatest, and the path of that.
 * A loop is gone round until its bounds rule out another round, as the verifier does.
 */
#ifndef KERNDRIFT_ESTIMATE_ANALYSIS_H
#define KERNDRIFT_ESTIMATE_ANALYSIS_H

#include <setjmp.h>

#include "state.h"

enum { ARGUMENTS = 5 };
/* Ids of memory: for a callback's key and value, for callers' frames, and for global data. */
#define ELEMENT_IDS 0xfd000000
#define FRAME_IDS 0xfe000000
#define SECTION_IDS 0xff000000

/* One function, for one set of arguments. */
struct summary {
	struct summary *older;
	struct value arguments[ARGUMENTS], result;
	struct cost cost; /* if the worst case is unknown, that of the parts that are known */
	const struct step *path;
	int64_t reach; /* the lowest offset that it may write to in a caller's frame */
	bool open, printed;
};

struct unknown {
	struct unknown *next;
	uint32_t op;
	char reason[200];
};

struct block {
	uint32_t start, end;
	int32_t next[2]; /* where it falls through and where it jumps, or -1 */
	struct state *waiting;
	bool unbounded; /* it heads a loop that was given up on */
};

/* A function's blocks, each after all that lead to it, and each loop's together with its head
 * first. */
struct flow {
	struct block *blocks;
	uint32_t *order;
	uint32_t *loop_end; /* by place in the order: zero unless a loop starts there */
	uint32_t first, count;
	struct summary *summaries;
	bool running;
};

struct analysis {
	const struct code *code;
	const struct prices *prices;
	enum bpf_prog_type type;
	/* How many instructions a loop may take before it counts as unbounded. */
	uint64_t patience;

	struct unknown *unknowns; /* the worst case is known only if there is none */
	char problem[200];	  /* why there is no estimate at all */

	uint64_t work, wasted;
	uint32_t last_id;
	unsigned int frames;
	int64_t reach; /* of the function at hand, so far */
	struct flow **flows;
	struct state *free_states;
	struct chunk *chunks;
	jmp_buf escape;
};

/* The verifier gives up on a whole program after a million. */
enum { USUAL_PATIENCE = 1500000 };

/* Given the first four fields. Returns NULL and sets `problem` if the code is not valid. */
struct summary *estimate(struct analysis *analysis, unsigned int function);
void release_analysis(struct analysis *analysis);
/* The `most` dearest steps of the worst `path`, a loop's added up, and how many are `left_out`. */
json_t *describe_path(struct analysis *analysis, struct summary *summary, size_t most);
json_t *describe_place(const struct code *code, uint32_t op);
/* A string from the object, with whatever is not UTF-8 replaced. */
json_t *foreign_text(const char *text);

/* The rest is for the analysis itself. */

/* Zeroed, and released with the analysis. */
void *allocate(struct analysis *analysis, size_t count, size_t size);
const struct function *home_of(const struct code *code, uint32_t op);
_Noreturn void give_up(struct analysis *analysis, uint32_t op, const char *why);
void note_unknown(struct analysis *analysis, struct state *state, uint32_t op, const char *format,
		  ...) __attribute__((format(printf, 4, 5)));
void charge(struct state *state, struct cost cost);
struct cost price_of(struct analysis *analysis, struct state *state, uint32_t op, enum kind kind);

struct flow *flow_of(struct analysis *analysis, const struct function *function);
struct summary *summarise(struct analysis *analysis, uint32_t caller, unsigned int function,
			  const struct value *arguments);
/* Any instruction but a jump, a call or an exit. */
void execute(struct analysis *analysis, struct state *state, uint32_t op);
/* For a write at or above this offset from the pointer, which may lead into a caller's frame. */
void note_write(struct analysis *analysis, struct value pointer, int offset);
void execute_call(struct analysis *analysis, struct state *state, uint32_t op);

static inline bool is_call(const struct bpf_insn *insn)
{
	return BPF_CLASS(insn->code) == BPF_JMP && BPF_OP(insn->code) == BPF_CALL;
}

static inline bool is_jump_or_exit(const struct bpf_insn *insn)
{
	return (BPF_CLASS(insn->code) == BPF_JMP || BPF_CLASS(insn->code) == BPF_JMP32) &&
	       !is_call(insn);
}

/* A constant of 64 bits takes two. */
static inline uint32_t slots_of(const struct bpf_insn *insn)
{
	return insn->code == (BPF_LD | BPF_IMM | BPF_DW) ? 2 : 1;
}

#endif
