/* Each kind of BPF instruction. A path is one form of it, repeated after the control's program. */
#include "pricing.h"

struct form {
	int code, destination, source, offset, immediate;
	bool spread; /* over four registers, so that one does not wait for the last */
	bool recent; /* an older kernel may refuse it */
	void (*before)(void);
	void (*function)(void);
};

enum kind {
	ALU,
	SLOW_ALU,
	DIVIDE,
	LOADS,
	STORES,
	ATOMIC,
	JUMP,
	CALL,
	PACKET,
	SKB,
	SOCKOPS,
	KERNEL
};
enum {
	SCRATCH = offsetof(struct block, buffer),
	/* In struct sock_common: a pointer that is null here, and one to the protocol. */
	NULL_POINTER = 24,
	PROTOCOL = 40,
};

/* Numbers that the verifier cannot foresee, in r0 to r5. That in r5 is zero. */
static void emit_unknowns(void)
{
	for (int to = 0; to <= 5; to++)
		emit(LOAD, to, R_BLOCK, (int)offsetof(struct block, scalar[to ? to - 1 : 0]), 0);
}

static void emit_block_address(void)
{
	emit(MOVE, R_SAVED, R_BLOCK, 0, 0);
}

static void emit_unless_null(int pointer)
{
	emit(BPF_JMP | BPF_JNE, pointer, 0, 2, 0);
	emit(SET, 0, 0, 0, 1);
	emit(BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

static void emit_socket(void)
{
	emit(LOAD, 1, R_CONTEXT, offsetof(struct bpf_sock_ops, sk), 0);
	emit_unless_null(1);
	emit_helper(BPF_FUNC_skc_to_tcp_sock);
	emit_unless_null(0);
	emit(MOVE, R_SAVED, 0, 0, 0);
}

static void emit_protocol(void)
{
	emit_socket();
	emit(LOAD, R_SAVED, R_SAVED, PROTOCOL, 0);
}

static void emit_null(void)
{
	emit_socket();
	emit(LOAD, R_SAVED, R_SAVED, NULL_POINTER, 0);
}

#define WIDE(operation) (BPF_ALU64 | BPF_##operation | BPF_X)
#define NARROW(operation) (BPF_ALU | BPF_##operation | BPF_X)
#define READ(size) (BPF_LDX | BPF_MEM | BPF_##size)
#define WRITE(size) (BPF_STX | BPF_MEM | BPF_##size)
#define LOCKED (BPF_STX | BPF_ATOMIC | BPF_DW)
#define FROM_PACKET(mode, size) (BPF_LD | BPF_##mode | BPF_##size)
#define SKB_FIELD(size, field)                                                      \
	{                                                                           \
		.code = READ(size), 1, R_CONTEXT, offsetof(struct __sk_buff, field) \
	}
#define OPS_FIELD(size, field)                                                         \
	{                                                                              \
		.code = READ(size), 1, R_CONTEXT, offsetof(struct bpf_sock_ops, field) \
	}

/* The first of a kind is its usual form. The JIT drops some, and saves registers around others. */
static const struct form forms[][PATHS] = {
	[ALU] = { { .code = WIDE(ADD), 1, 2 },
		  { .code = WIDE(MOV), 1, 1 },
		  { .code = WIDE(ADD), 1, 0, .spread = true },
		  { .code = BPF_ALU | BPF_LSH, 1, 0, 0, 3 },
		  { .code = BPF_LD | BPF_DW, 1, 0, 0, 1 << 30 } },
	[SLOW_ALU] = { { .code = WIDE(MUL), 1, 2 },
		       { .code = BPF_ALU | BPF_END | BPF_TO_LE, 1, 0, 0, 64 },
		       { .code = WIDE(MUL), 1, 0, .spread = true },
		       { .code = BPF_ALU64 | BPF_MUL, 1, 0, 0, 1000 },
		       { .code = WIDE(LSH), 4, 2 },
		       { .code = NARROW(RSH), 1, 2 },
		       { .code = BPF_ALU | BPF_END | BPF_TO_BE, 1, 0, 0, 16 } },
	[DIVIDE] = { { .code = WIDE(DIV), 1, 2 },
		     { .code = WIDE(DIV), 1, 5 },
		     { .code = WIDE(MOD), 1, 5 },
		     { .code = BPF_ALU | BPF_DIV, 0, 0, 0, 3 },
		     { .code = NARROW(MOD), 1, 3 },
		     { .code = WIDE(MOD), 1, 0, .spread = true },
		     { .code = WIDE(DIV), 1, 3, 1, .recent = true },
		     { .code = NARROW(MOD), 1, 3, 1, .recent = true } },
	[LOADS] = { { .code = READ(DW), 1, R_BLOCK, SCRATCH, .spread = true },
		    { .code = READ(B), 1, R_BLOCK, SCRATCH },
		    { .code = READ(DW), 1, R_FRAME, -64 } },
	[STORES] = { { .code = WRITE(DW), R_SAVED, 1, SCRATCH, .before = emit_block_address },
		     { .code = BPF_ST | BPF_MEM | BPF_B, R_BLOCK, 0, SCRATCH, 1 },
		     { .code = WRITE(DW), R_FRAME, 1, -64 } },
	[ATOMIC] = { { .code = LOCKED, R_BLOCK, 1, SCRATCH, BPF_ADD },
		     { .code = LOCKED, R_BLOCK, 1, SCRATCH, BPF_CMPXCHG, .recent = true },
		     { .code = LOCKED, R_BLOCK, 0, SCRATCH, BPF_OR | BPF_FETCH, .recent = true } },
	[JUMP] = { { .code = BPF_JMP | BPF_JGT | BPF_X, 1, 2 },
		   { .code = BPF_JMP | BPF_JA },
		   { .code = BPF_JMP | BPF_JSET | BPF_X, 1, 2 } },
	[CALL] = { { .code = BPF_JMP | BPF_CALL,
		     0,
		     BPF_PSEUDO_CALL,
		     .function = emit_light_function },
		   { .code = BPF_JMP | BPF_CALL,
		     0,
		     BPF_PSEUDO_CALL,
		     .function = emit_heavy_function } },
	[PACKET] = { { .code = FROM_PACKET(ABS, B) },
		     { .code = FROM_PACKET(IND, W), 0, R_SIZE },
		     { .code = FROM_PACKET(IND, W), 0, R_SIZE, 0, LINEAR - LARGEST - 2 },
		     { .code = FROM_PACKET(ABS, H), 0, 0, 0, LINEAR - 1 } },
	[SKB] = { SKB_FIELD(W, len),
		  SKB_FIELD(W, pkt_type),
		  SKB_FIELD(W, ifindex),
		  SKB_FIELD(W, vlan_present),
		  SKB_FIELD(B, napi_id),
		  { .code = WRITE(W), R_CONTEXT, 1, offsetof(struct __sk_buff, cb) } },
	[SOCKOPS] = { OPS_FIELD(W, op),
		      OPS_FIELD(W, snd_cwnd),
		      OPS_FIELD(DW, sk),
		      OPS_FIELD(W, remote_port),
		      OPS_FIELD(W, rtt_min),
		      { .code = WRITE(W),
			R_CONTEXT,
			1,
			offsetof(struct bpf_sock_ops, sk_txhash) } },
	[KERNEL] = { { .code = READ(DW), 1, R_SAVED, .before = emit_protocol },
		     { .code = READ(W), 1, R_SAVED, 8, .before = emit_socket },
		     { .code = READ(DW), 1, R_SAVED, 8, .before = emit_null } },
};

static const struct form *form;
static int programs[PATHS];

static void emit_forms(void)
{
	emit_unknowns();
	if (form->before)
		form->before();
	for (int i = 0; i < trial.divisor; i++)
		if (form->code == (BPF_LD | BPF_DW))
			emit_wide(form->destination, 0, form->immediate, form->immediate);
		else
			emit(form->code, form->destination + (form->spread ? i % 4 : 0),
			     form->source, form->offset, form->immediate);
}

static void setup_forms(void)
{
	/* Enough for what comes before them to be lost in rounding, or in the clock's step. */
	trial.divisor = !trial.counted ? 1024 : trial.rounds == 1 ? 32 : 128;
	for (int path = 0; path < PATHS; path++) {
		struct call call = { .extra = emit_forms };

		form = &forms[trial.row->variety][path];
		call.function = form->function;
		if (form->code)
			programs[path] = form->recent ? try_call(&call, 0) : load_call(&call, 0);
		if (programs[path] <= 0)
			programs[path] = programs[0];
	}
	trial.program = programs[0];
	/* Dividing by one keeps a dividend long, which is slow. */
	set_register(1, LONG_MAX);
	set_register(2, 1);
	set_register(3, 3);
	set_register(4, LONG_MAX);
}

static void form_path(int path)
{
	trial.program = programs[path];
}

#define KIND(name, kind, where, summary)                                                \
	PRICE("insn." name, summary, where,                                             \
	      &(const struct subject){                                                  \
		      .hook = &hook_##where, .setup = setup_forms, .path = form_path }, \
	      .variety = kind)

KIND("alu", ALU, run, "Moves, additions and shifts by a constant");
KIND("slow_alu", SLOW_ALU, run, "Multiplications, shifts by a register and byte swaps");
KIND("divide", DIVIDE, run, "Divisions and remainders");
KIND("load", LOADS, run, "Loads from a map's value or the stack");
KIND("store", STORES, run, "Stores to a map's value or the stack");
KIND("atomic", ATOMIC, run, "Atomic operations");
KIND("jump", JUMP, run, "Jumps");
KIND("call", CALL, run, "Calls of a BPF function");
KIND("packet", PACKET, socket, "LD_ABS and LD_IND");
KIND("context.skb", SKB, socket, "Fields of a socket filter's context");
KIND("context.sockops", SOCKOPS, sockops, "Fields of a sock_ops program's context");
KIND("kernel_load", KERNEL, sockops, "Loads through a typed pointer of the kernel's");
