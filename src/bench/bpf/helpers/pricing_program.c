/* Generating the programs of pricing.h, and their maps. */
#include <bpf/btf.h>
#include <string.h>
#include <sys/mman.h>

#include "pricing.h"

enum {
	MOST_INSTRUCTIONS = 4096,
	/* From this depth on, newer kernels give a program a private stack, which calls pay for. */
	STACK = 64,
	PSEUDO_FUNC = 4,
};

static struct bpf_insn code[MOST_INSTRUCTIONS];
static int length;
static char verifier_log[1 << 16];

void emit(int operation, int destination, int source, int offset, int immediate)
{
	if (length == MOST_INSTRUCTIONS)
		fail("the generated program is too long");
	code[length++] = (struct bpf_insn){ operation, destination, source, offset, immediate };
}

void emit_wide(int destination, int source, int low, int high)
{
	emit(BPF_LD | BPF_DW, destination, source, 0, low);
	emit(0, 0, 0, 0, high);
}

void emit_helper(enum bpf_func_id helper)
{
	emit(BPF_JMP | BPF_CALL, 0, 0, 0, helper);
}

void emit_call(void)
{
	emit(BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, 0);
}

static void emit_return(int value)
{
	emit(SET, 0, 0, 0, value);
	emit(BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

void emit_light_function(void)
{
	emit_return(0);
}

void emit_heavy_function(void)
{
	/* The JIT saves the registers that a function uses. */
	emit(SET, R_CONTEXT, 0, 0, 0);
	emit(STORE, R_FRAME, R_CONTEXT, -STACK, 0);
	for (int saved = R_SIZE; saved < R_FRAME; saved++)
		emit(SET, saved, 0, 0, 0);
	emit_return(0);
}

static void emit_address(int to, size_t offset)
{
	emit_wide(to, BPF_PSEUDO_MAP_VALUE, trial.block_map, (int)offset);
}

static void emit_argument(int to, const struct call *call, int map, int round)
{
	switch (call->arguments[to - 1]) {
	case SCALAR:
		return emit(LOAD, to, R_BLOCK, (int)offsetof(struct block, scalar[to - 1]), 0);
	case CONTEXT:
		return emit(MOVE, to, R_CONTEXT, 0, 0);
	case SIZE:
		return emit(MOVE, to, R_SIZE, 0, 0);
	case SAVED:
		return emit(MOVE, to, R_SAVED, 0, 0);
	case MAP:
		return emit_wide(to, BPF_PSEUDO_MAP_FD, map, 0);
	case KEY:
		return emit_address(to, offsetof(struct block, key[round]));
	case BUFFER:
		return emit_address(to, offsetof(struct block, buffer));
	case ZERO:
		return emit(SET, to, 0, 0, 0);
	case FIXED_SIZE:
		return emit(SET, to, 0, 0, call->fixed_size);
	case CALLBACK:
		return emit_wide(to, PSEUDO_FUNC, 0, 0);
	}
}

static void emit_main(const struct call *call, int map, bool sockops)
{
	emit(MOVE, R_CONTEXT, 1, 0, 0);
	emit_address(R_BLOCK, 0);
	emit(STORE, R_BLOCK, R_BLOCK, offsetof(struct block, self), 0);
	/* Some hooks also see the events of other processes. */
	if (sockops)
		emit(BPF_LDX | BPF_MEM | BPF_W, 0, 1, offsetof(struct bpf_sock_ops, local_port), 0);
	else
		emit_helper(BPF_FUNC_get_smp_processor_id);
	emit(LOAD, 1, R_BLOCK, offsetof(struct block, armed), 0);
	emit(BPF_JMP | BPF_JEQ | BPF_X, 0, 1, 2, 0);
	emit_return(sockops);
	emit(BPF_ST | BPF_MEM | BPF_DW, R_BLOCK, 0, offsetof(struct block, armed), -1);
	emit(MOVE, R_SAVED, R_FRAME, 0, 0);
	emit(BPF_ALU64 | BPF_ADD, R_SAVED, 0, 0, -SMALL_STACK);
	emit(STORE, R_FRAME, 0, call->small_stack ? -SMALL_STACK : -STACK, 0);
	/* So that the verifier knows it to be from 1 to LARGEST. */
	emit(LOAD, R_SIZE, R_BLOCK, offsetof(struct block, size), 0);
	emit(BPF_ALU64 | BPF_SUB, R_SIZE, 0, 0, 1);
	emit(BPF_ALU64 | BPF_AND, R_SIZE, 0, 0, LARGEST - 1);
	emit(BPF_ALU64 | BPF_ADD, R_SIZE, 0, 0, 1);
	if (call->before)
		call->before();
	for (int round = 0; round < trial.rounds; round++) {
		bool calls = call->helper && !(call->once && round);

		for (int i = 0; i < 5; i++)
			emit_argument(i + 1, call, map, round);
		if (calls)
			emit_helper(call->helper);
		if (calls && call->after)
			call->after();
		emit(STORE, R_BLOCK, calls ? 0 : R_SIZE, (int)offsetof(struct block, result[round]),
		     0);
	}
	if (call->extra)
		call->extra();
	emit_return(sockops);
}

static int load(const struct call *call, int map, bool logged)
{
	enum bpf_prog_type type = trial.row->subject->hook->type;
	struct bpf_func_info functions[] = { { 0, TYPE_FUNCTION }, { 0, TYPE_FUNCTION } };
	LIBBPF_OPTS(bpf_prog_load_opts, options);

	length = 0;
	emit_main(call, map, type == BPF_PROG_TYPE_SOCK_OPS);
	if (call->function) {
		for (int i = 0; i < length; i++)
			if ((code[i].code == (BPF_LD | BPF_DW) && code[i].src_reg == PSEUDO_FUNC) ||
			    (code[i].code == (BPF_JMP | BPF_CALL) && code[i].src_reg))
				code[i].imm = length - i - 1;
		functions[1].insn_off = length;
		call->function();
		options.prog_btf_fd = pricing_btf();
		options.func_info = functions;
		options.func_info_cnt = 2;
		options.func_info_rec_size = sizeof(*functions);
	}
	if (logged) {
		options.log_level = 1;
		options.log_buf = verifier_log;
		options.log_size = sizeof(verifier_log);
	}
	/* Without a name, libbpf does not load a program of its own to see if names work. */
	return bpf_prog_load(type, NULL, "GPL", code, length, &options);
}

int try_call(const struct call *call, int map)
{
	return load(call, map, false);
}

/* The log's last line, before its statistics. */
static const char *complaint(void)
{
	char *end = strstr(verifier_log, "\nprocessed "), *start;

	if (end)
		*end = '\0';
	start = strrchr(verifier_log, '\n');
	return start ? start + 1 : verifier_log;
}

int load_call(const struct call *call, int map)
{
	int program = try_call(call, map);
	const char *why;

	if (program >= 0)
		return program;
	need_bpf();
	program = load(call, map, true);
	if (program >= 0)
		return program;
	why = complaint();
	if (strstr(why, "unknown func") || strstr(why, "invalid func") ||
	    strstr(why, "cannot use helper"))
		skip("this kernel lacks the helper, or forbids it: %s", why);
	/* Callbacks came with the first helper that takes one. */
	if (call->helper && call->function &&
	    libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, call->helper, NULL) == 0)
		skip("this kernel lacks the helper");
	if (!*why && program == -EINVAL)
		skip("this kernel lacks the type of program; build it with --fragment bpf");
	fail("the verifier refused the program (%s): %s", strerror(-program), why);
}

int pricing_btf(void)
{
	static struct btf *btf;

	if (btf)
		return btf__fd(btf);
	btf = btf__new_empty();
	if (!btf)
		fail("there is no memory for BTF");
	btf__add_int(btf, "int", 4, BTF_INT_SIGNED);
	btf__add_func_proto(btf, TYPE_INT);
	btf__add_func(btf, "function", BTF_FUNC_STATIC, TYPE_PROTOTYPE);
	btf__add_struct(btf, "bpf_spin_lock", 4);
	btf__add_field(btf, "val", TYPE_INT, 0, 0);
	expect(btf__add_struct(btf, "locked", 4), TYPE_LOCKED, "making BTF");
	btf__add_field(btf, "lock", TYPE_LOCK, 0, 0);
	check(btf__load_into_kernel(btf), "loading BTF");
	return btf__fd(btf);
}

static int created(int map, enum bpf_map_type type)
{
	if (map < 0)
		need_bpf();
	if (map == -EINVAL && libbpf_probe_bpf_map_type(type, NULL) == 0)
		skip("this kernel has no map of type %s", libbpf_bpf_map_type_str(type));
	return (int)check(map, "creating a map");
}

int make_map(enum bpf_map_type type, long key, long value, long entries, unsigned int flags)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = flags);
	bool is_array = type == BPF_MAP_TYPE_ARRAY || type == BPF_MAP_TYPE_PERCPU_ARRAY;

	/* Compiled programs describe their maps, and the kernel then looks for more in a value. */
	if (is_array || type == BPF_MAP_TYPE_HASH || type == BPF_MAP_TYPE_PERCPU_HASH ||
	    type == BPF_MAP_TYPE_LRU_HASH) {
		struct btf *btf = btf__new_empty();
		int word, byte;

		if (!btf)
			fail("there is no memory for BTF");
		word = btf__add_int(btf, "int", 4, BTF_INT_SIGNED);
		byte = btf__add_int(btf, "char", 1, BTF_INT_CHAR);
		options.btf_key_type_id = is_array ? word : btf__add_array(btf, word, byte, key);
		options.btf_value_type_id = btf__add_array(btf, word, byte, value);
		check(btf__load_into_kernel(btf), "loading BTF");
		options.btf_fd = btf__fd(btf);
	}
	return created(bpf_map_create(type, NULL, key, value, entries, &options), type);
}

int make_typed_map(enum bpf_map_type type, int value_type, long entries, unsigned int flags)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = flags, .btf_fd = pricing_btf(),
		    .btf_key_type_id = TYPE_INT, .btf_value_type_id = value_type);

	return created(bpf_map_create(type, NULL, 4, 4, entries, &options), type);
}

void make_block(void)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, 4, sizeof(struct block), 1, &options);

	if (map == -EINVAL)
		skip("this kernel cannot share an array map's memory, as those from 5.5 on can");
	trial.block_map = created(map, BPF_MAP_TYPE_ARRAY);
	trial.block = (struct block *)check(
		sys(SYS_mmap, 0, sizeof(struct block), PROT_READ | PROT_WRITE, MAP_SHARED, map, 0),
		"mapping an array map");
	trial.block->armed = -1;
}
