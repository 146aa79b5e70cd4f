/* The helpers that call back: once for their fixed cost, and often for what a round adds. */
#include "pricing.h"

/* One more than a power of two, so that a hash map has the most empty buckets to pass. */
enum { MANY = 65, BAD_FLAGS = 1 << 10 };

static int inlined, called;

static void set_divisor(void)
{
	/* The control has made the first round. */
	if (trial.row->size == MANY)
		trial.divisor *= MANY - 1;
}

static void setup_loop(void)
{
	struct call call = trial.row->subject->call;

	trial.program = called = load_call(&call, 0);
	/* The verifier inlines the loop if it knows that the flags are zero. */
	call.arguments[3] = ZERO;
	inlined = load_call(&call, 0);
	set_divisor();
}

static void loop_path(int path)
{
	long count = trial.row->size == 1 && path == 2 ? 0 : trial.row->size;

	trial.program = path == 1 ? called : inlined;
	set_register(1, count);
	returns(count);
}

static void setup_each(void)
{
	char *value = touched_memory(8 * check(libbpf_num_possible_cpus(), "counting the CPUs"));

	trial.map = make_map(trial.row->variety, 4, 8, trial.row->size, 0);
	/* An LRU map evicts some before it is full, and then has room for them. */
	for (int pass = 0; pass < 2; pass++)
		for (int key = 0; key < trial.row->size; key++)
			if (bpf_map_lookup_elem(trial.map, &key, value))
				check(bpf_map_update_elem(trial.map, &key, value, BPF_ANY),
				      "filling a map");
	set_divisor();
}

static void each_path(int path)
{
	bool refused = trial.row->size == 1 && path == 1;

	set_register(4, refused ? BAD_FLAGS : 0);
	returns(refused ? -EINVAL : trial.row->size);
}

static const struct subject loop = {
	.hook = &hook_run,
	.call = { BPF_FUNC_loop, { SCALAR, CALLBACK, ZERO }, .function = emit_light_function },
	.setup = setup_loop,
	.path = loop_path
};
static const struct subject each = { .hook = &hook_run,
				     .call = { BPF_FUNC_for_each_map_elem,
					       { MAP, CALLBACK, ZERO },
					       .function = emit_light_function },
				     .setup = setup_each,
				     .path = each_path };

#define ITERATOR(name, subject, type)                                                          \
	PRICE(name, "Call back at most once", run, &subject, .size = 1, .variety = type);      \
	PRICED(name ".each", "Call back 65 times", "bpf_" name, false, &subject, .size = MANY, \
	       .variety = type)

ITERATOR("loop", loop, 0);
ITERATOR("for_each_map_elem.array", each, BPF_MAP_TYPE_ARRAY);
ITERATOR("for_each_map_elem.percpu_array", each, BPF_MAP_TYPE_PERCPU_ARRAY);
ITERATOR("for_each_map_elem.hash", each, BPF_MAP_TYPE_HASH);
ITERATOR("for_each_map_elem.percpu_hash", each, BPF_MAP_TYPE_PERCPU_HASH);
ITERATOR("for_each_map_elem.lru_hash", each, BPF_MAP_TYPE_LRU_HASH);
