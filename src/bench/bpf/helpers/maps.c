/* Looking up, updating and deleting an element, by type of map and by size. */
#include <sched.h>
#include <string.h>

#include "pricing.h"

enum {
	/* About the longest chain that chance makes in a full table of a million elements. */
	CHAIN = 9,
	BAD_FLAGS = 1 << 10,
	/* An LRU map hands a CPU this many free elements at a time, evicting as many. */
	LRU_BATCH = 128,
};

/*
 * A map with its program, each of whose calls has a bucket of its own. `tiny` has keys of one byte,
 * and `lazy` allocates its elements as they come.
 */
static struct shape {
	int map, program, filled;
	long key_size;
	/* The last does not fit into a full table. */
	uint32_t keys[MOST_ROUNDS][CHAIN + 1];
} usual, dear, tiny, lazy;

static char *value;

static enum bpf_func_id helper(void)
{
	return trial.row->subject->call.helper;
}

static uint32_t rotated(uint32_t word, int bits)
{
	return word << bits | word >> (32 - bits);
}

/* Bob Jenkins's lookup3 with no seed, for a key that is zero after its first word. */
static uint32_t hash_of(uint32_t first, long size)
{
	static const int mixing[] = { 4, 6, 8, 16, 19, 4 };
	static const int closing[] = { 14, 11, 25, 16, 4, 14, 24 };
	uint32_t start = 0xdeadbeef + (uint32_t)size, state[] = { start + first, start, start };

	for (; size > 12; size -= 12)
		for (int i = 0; i < 6; i++) {
			uint32_t *last = &state[(i + 2) % 3];

			state[i % 3] = (state[i % 3] - *last) ^ rotated(*last, mixing[i]);
			*last += state[(i + 1) % 3];
		}
	for (int i = 0; i < 7; i++) {
		uint32_t *own = &state[(i + 2) % 3], last = state[(i + 1) % 3];

		*own = (*own ^ last) - rotated(last, closing[i]);
	}
	return state[2];
}

static void *key_of(uint32_t first)
{
	static char key[LARGEST];

	return memcpy(key, &first, sizeof(first));
}

static void insert(int map, uint32_t key)
{
	int status = bpf_map_update_elem(map, key_of(key), value, BPF_ANY);

	if (status == -ENOMEM) {
		let_deferred_work_pass();
		status = bpf_map_update_elem(map, key_of(key), value, BPF_ANY);
	}
	check(status, "filling a map");
}

/* Leave the first `count` keys in each bucket. The oldest is at the end of the chain. */
static void fill(struct shape *shape, int count)
{
	for (int round = 0; round < trial.rounds; round++) {
		for (int i = 0; i < shape->filled; i++)
			bpf_map_delete_elem(shape->map, key_of(shape->keys[round][i]));
		for (int i = 0; i < count; i++)
			insert(shape->map, shape->keys[round][i]);
	}
	shape->filled = count;
}

/* Keys come out bucket by bucket and newest first, which shows whether they really collide. */
static void check_chain(struct shape *shape)
{
	char key[LARGEST] = { 0 };

	fill(shape, CHAIN);
	for (int i = CHAIN - 1; i >= 0; i--) {
		check(bpf_map_get_next_key(shape->map, i == CHAIN - 1 ? NULL : key, key),
		      "listing a map");
		if (memcmp(key, &shape->keys[0][i], sizeof(uint32_t)) != 0)
			skip("this kernel hashes keys in a way for which we cannot make collisions");
	}
}

static void make_shape(struct shape *shape, long key_size, long value_size)
{
	int type = trial.row->variety, found[MOST_ROUNDS] = { 0 };
	int missing = key_size > 1 ? trial.rounds * (CHAIN + 1) : 0;
	/* A power of two, as the number of buckets is. With spare elements, LRU evicts none. */
	int entries = trial.rounds * (type == BPF_MAP_TYPE_LRU_HASH && !trial.counted ? 32 : 16);

	shape->key_size = key_size;
	shape->map = make_map(type, key_size, value_size, entries,
			      BPF_F_ZERO_SEED | (shape == &lazy ? BPF_F_NO_PREALLOC : 0));
	shape->program = load_call(&trial.row->subject->call, shape->map);
	for (uint32_t key = 1; missing; key++) {
		uint32_t bucket = hash_of(key, key_size) % entries;

		if (bucket < (uint32_t)trial.rounds && found[bucket] <= CHAIN) {
			shape->keys[bucket][found[bucket]++] = key;
			missing--;
		}
	}
}

static void make_value(void)
{
	value = touched_memory(LARGEST * check(libbpf_num_possible_cpus(), "counting the CPUs"));
}

static void setup_hash(void)
{
	long size = trial.row->size;
	bool updates = helper() == BPF_FUNC_map_update_elem;

	make_value();
	make_shape(&usual, updates ? size / 2 : size, updates ? size / 2 : 8);
	/* A byte of a key costs more than one of a value, and most in a key of an odd length. */
	make_shape(&dear, size - 1, 1);
	check_chain(&usual);
	check_chain(&dear);
	if (helper() != BPF_FUNC_map_lookup_elem && trial.row->variety != BPF_MAP_TYPE_LRU_HASH)
		make_shape(&lazy, size - 1, 1);
	if (size == 4)
		make_shape(&tiny, 1, 8);
	trial.program = usual.program;
}

/* Aim at the key of this number, with `count` keys in its bucket. */
static void aim(struct shape *shape, int count, int number)
{
	bool reads = helper() == BPF_FUNC_map_lookup_elem;

	if (!reads || count != shape->filled)
		fill(shape, count);
	if (helper() == BPF_FUNC_map_update_elem && number >= count)
		shape->filled = number + 1;
	for (int round = 0; round < trial.rounds; round++)
		memcpy(trial.block->key[round], &shape->keys[round][number], sizeof(uint32_t));
	trial.program = shape->program;
	if (shape == &lazy)
		let_deferred_work_pass();
	if (reads && number < count)
		returns_pointer();
	else if (helper() == BPF_FUNC_map_delete_elem && number >= count)
		returns(-ENOENT);
}

static void hash_path(int path)
{
	bool updates = helper() == BPF_FUNC_map_update_elem;

	if (path == 1)
		aim(tiny.map ? &tiny : &usual, 0, 0);
	else if (path == 2)
		aim(&dear, CHAIN, 0);
	else if (path == 3)
		aim(&dear, CHAIN, CHAIN);
	else if (path == 4)
		aim(&usual, CHAIN, 0);
	else if ((path == 6 || path == 7) && lazy.map)
		aim(&lazy, CHAIN, path == 6 ? 0 : CHAIN);
	else
		aim(&usual, 1, 0);
	set_register(4, updates && path == 5 ? BAD_FLAGS : BPF_ANY);
	if (updates && path == 5)
		returns(-EINVAL);
}

static void setup_array(void)
{
	long size = trial.row->size ? trial.row->size : 8;
	const struct call *call = &trial.row->subject->call;

	/* An inlined look-up shifts for one of these sizes, and multiplies for the other. */
	usual.program = load_call(call, make_map(trial.row->variety, 4, size, 2, 0));
	dear.program = load_call(
		call, make_map(trial.row->variety, 4, trial.row->size ? size - 1 : 24, 2, 0));
	trial.program = usual.program;
}

static void array_path(int path)
{
	uint32_t index = path == 1 ? 2 : 1;

	for (int round = 0; round < trial.rounds; round++)
		memcpy(trial.block->key[round], &index, sizeof(index));
	trial.program = path == 2 ? dear.program : usual.program;
	set_register(4, path == 3 ? BAD_FLAGS : BPF_ANY);
	if (helper() == BPF_FUNC_map_lookup_elem && path != 1)
		returns_pointer();
	else if (helper() == BPF_FUNC_map_update_elem && path == 1)
		returns(-E2BIG);
	else if (helper() == BPF_FUNC_map_delete_elem ||
		 (helper() == BPF_FUNC_map_update_elem && path == 3))
		returns(-EINVAL);
}

#define LOOKUP                            \
	{                                 \
		BPF_FUNC_map_lookup_elem, \
		{                         \
			MAP, KEY          \
		}                         \
	}
#define UPDATE                            \
	{                                 \
		BPF_FUNC_map_update_elem, \
		{                         \
			MAP, KEY, BUFFER  \
		}                         \
	}
#define DELETE                            \
	{                                 \
		BPF_FUNC_map_delete_elem, \
		{                         \
			MAP, KEY          \
		}                         \
	}
#define SUBJECT(name, call_, setup_, path_)                                      \
	static const struct subject name = {                                     \
		.hook = &hook_run, .call = call_, .setup = setup_, .path = path_ \
	}

SUBJECT(hash_lookup, LOOKUP, setup_hash, hash_path);
SUBJECT(hash_update, UPDATE, setup_hash, hash_path);
SUBJECT(hash_delete, DELETE, setup_hash, hash_path);
SUBJECT(array_lookup, LOOKUP, setup_array, array_path);
SUBJECT(array_update, UPDATE, setup_array, array_path);
SUBJECT(array_delete, DELETE, setup_array, array_path);

/* The row of size 4 takes in the smaller keys. */
#define BY_KEY(...)               \
	PRICE_AT(4, __VA_ARGS__); \
	PRICE_FROM_8(__VA_ARGS__)
#define HASH(name, type)                                                                         \
	BY_KEY("map_lookup_elem." name, "Look a key up", run, &hash_lookup, .variety = type);    \
	PRICE_FROM_8("map_update_elem." name, "Insert or replace an element", run, &hash_update, \
		     .variety = type);                                                           \
	BY_KEY("map_delete_elem." name, "Delete a key", run, &hash_delete, .variety = type)
#define ARRAY(name, type)                                                                        \
	PRICE("map_lookup_elem." name, "Look an index up", run, &array_lookup, .variety = type); \
	PRICE_FROM_8("map_update_elem." name, "Overwrite an element", run, &array_update,        \
		     .variety = type);                                                           \
	PRICE("map_delete_elem." name, "Be refused a deletion", run, &array_delete, .variety = type)

HASH("hash", BPF_MAP_TYPE_HASH);
HASH("percpu_hash", BPF_MAP_TYPE_PERCPU_HASH);
HASH("lru_hash", BPF_MAP_TYPE_LRU_HASH);
ARRAY("array", BPF_MAP_TYPE_ARRAY);
ARRAY("percpu_array", BPF_MAP_TYPE_PERCPU_ARRAY);

static uint32_t inserted, capacity;

static void setup_eviction(void)
{
	make_value();
	/* Newer kernels take smaller batches from a smaller map. */
	capacity = 2 * LRU_BATCH * libbpf_num_possible_cpus();
	trial.map = make_map(BPF_MAP_TYPE_LRU_HASH, 64, 8, capacity, 0);
}

static bool has_oldest(void)
{
	return !bpf_map_lookup_elem(trial.map, key_of(inserted - capacity), value);
}

static void eviction_path(int path)
{
	while (inserted < capacity || inserted % LRU_BATCH)
		insert(trial.map, inserted++);
	if (!has_oldest())
		skip("this kernel does not evict %d elements at a time", LRU_BATCH);
	memcpy(trial.block->key, &inserted, sizeof(inserted));
}

static void check_eviction(void)
{
	if (has_oldest())
		skip("this kernel does not evict %d elements at a time", LRU_BATCH);
	inserted++;
}

static const struct subject eviction = {
	.hook = &hook_run,
	.call = { BPF_FUNC_map_update_elem, { MAP, KEY, BUFFER }, .once = true },
	.setup = setup_eviction,
	.path = eviction_path,
	.check = check_eviction
};
PRICE("map_update_elem.lru_hash.evicts", "Insert into a full map", run, &eviction);

static int rival;

static void update_for_ever(void)
{
	LIBBPF_OPTS(bpf_test_run_opts, nothing);
	int cpu;

	move_to_other_cpu();
	cpu = sched_getcpu();
	for (;;) {
		trial.block->armed = cpu;
		check(bpf_prog_test_run_opts(rival, &nothing), "BPF_PROG_TEST_RUN");
	}
}

/* Both CPUs work on key zero. The rival has a block of its own, so only the map is shared. */
static void setup_contention(void)
{
	struct trial own = trial;
	bool array = trial.row->variety == BPF_MAP_TYPE_ARRAY;
	volatile long *ran;

	make_value();
	own.map = make_map(trial.row->variety, array ? 4 : 8, 8, 4096, 0);
	insert(own.map, 0);
	make_block();
	rival = load_call(&hash_update.call, own.map);
	ran = &trial.block->self;
	start_partner(update_for_ever);
	while (!*ran)
		sys(SYS_sched_yield, 0);
	trial = own;
}

static void found(int path)
{
	returns_pointer();
}

SUBJECT(contended_lookup, LOOKUP, setup_contention, found);
SUBJECT(contended_update, UPDATE, setup_contention, NULL);

#define CONTENDED(name, subject, type)                                                       \
	PRICED(name, "The same while another CPU updates the element", "bpf_none.run", true, \
	       &subject, .variety = type)

CONTENDED("map_lookup_elem.hash.2cpu-8", contended_lookup, BPF_MAP_TYPE_HASH);
CONTENDED("map_update_elem.hash.2cpu-16", contended_update, BPF_MAP_TYPE_HASH);
CONTENDED("map_update_elem.percpu_hash.2cpu-16", contended_update, BPF_MAP_TYPE_PERCPU_HASH);
CONTENDED("map_update_elem.lru_hash.2cpu-16", contended_update, BPF_MAP_TYPE_LRU_HASH);
CONTENDED("map_update_elem.array.2cpu-8", contended_update, BPF_MAP_TYPE_ARRAY);
