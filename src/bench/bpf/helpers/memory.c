/* The helpers that copy from or to an address which may be bad, and those that walk a stack. */
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "pricing.h"

enum { KERNEL = 1, USER = 2, STRING = 4, WRITES = 8 };
/* Neither the user's nor the kernel's, so it is refused without an attempt. */
#define NO_ADDRESS LONG_MIN

static char *user_page;
static int to_map, to_stack;

static void emit_source(void)
{
	for (int at = 8; at < SMALL_STACK; at += 8)
		emit(STORE, R_SAVED, R_SIZE, at, 0);
}

static void setup_copy(void)
{
	struct call call = trial.row->subject->call;
	int buffer = trial.row->variety & WRITES ? 1 : 0;

	if (trial.row->variety & WRITES)
		need_guest("leaves a warning in the kernel's log");
	trial.program = to_map = load_call(&call, 0);
	/* Hardened copies check a map's value at length, and the task's own stack quickly. */
	call.small_stack = true;
	call.fixed_size = (int)MIN(trial.row->size, SMALL_STACK);
	call.arguments[buffer] = SAVED;
	call.arguments[buffer + 1] = FIXED_SIZE;
	call.before = buffer ? emit_source : NULL;
	to_stack = load_call(&call, 0);
	user_page = touched_memory(2 * PAGE);
	check(libc(munmap(user_page + PAGE, PAGE)), "munmap");
	memset(user_page + PAGE - 2 * LARGEST, 'x', 2 * LARGEST);
	memset((char *)(trial.block + 1) - 2 * LARGEST, 'x', 2 * LARGEST);
}

enum way { WHOLE, TAIL, FAULT_IN_TAIL, FAULT_IN_WORD, FAULT_AT_END, EMPTY, REFUSED, NULL_POINTER };

/* A helper that takes both address spaces has the process's on the paths marked so. */
static const struct copy {
	enum way way;
	bool user, to_map;
} copies[PATHS] = {
	{ .way = WHOLE },
	{ .way = WHOLE, .user = true },
	{ .way = REFUSED },
	{ .way = EMPTY },
	{ .way = TAIL, .to_map = true },
	{ .way = TAIL, .user = true, .to_map = true },
	{ .way = FAULT_IN_TAIL, .to_map = true },
	{ .way = FAULT_IN_TAIL, .user = true, .to_map = true },
	{ .way = FAULT_IN_WORD, .user = true, .to_map = true },
	{ .way = FAULT_AT_END, .to_map = true },
	{ .way = FAULT_AT_END, .user = true, .to_map = true },
	{ .way = NULL_POINTER },
};

/* How far from unmapped memory a copy starts. */
static long room_for(enum way way, long size)
{
	if (way == FAULT_IN_TAIL || way == FAULT_AT_END)
		return size - 1;
	if (way == FAULT_IN_WORD)
		return size > 8 ? size / 8 * 8 - 1 : 0;
	return 2 * LARGEST - (way == TAIL);
}

static void copy_path(int path)
{
	const struct copy *copy = &copies[path];
	int variety = trial.row->variety;
	bool user = !(variety & KERNEL) || (variety & USER && copy->user);
	char *end = user ? user_page + PAGE : (char *)(trial.block + 1);
	long address = user ? (long)end : trial.block->self + (long)sizeof(struct block);
	long size = trial.block->size, room;
	bool cheap = copy->way >= EMPTY;

	trial.program = cheap || (!copy->to_map && size <= SMALL_STACK) ? to_stack : to_map;
	/* One byte less leaves the longest tail after the whole words. */
	if (copy->way >= TAIL && copy->way <= FAULT_IN_WORD && size > 1)
		trial.block->size = --size;
	room = room_for(copy->way, size);
	end[-2 * LARGEST] = copy->way == EMPTY ? 0 : 'x';
	set_register(variety & WRITES ? 1 : 3, copy->way == REFUSED	   ? NO_ADDRESS
					       : copy->way == NULL_POINTER ? 0
									   : address - room);
	if (copy->way >= REFUSED)
		returns_between(-ERANGE, -EFAULT);
	else if (room < size)
		returns(-EFAULT);
	else if (variety & STRING && copy->way == EMPTY)
		returns_between(!user, 1); /* some kernels leave out the terminator of this one */
	else if (variety & STRING)
		returns(size);
}

#define COPY(name, summary, kinds, ...)                                                    \
	static const struct subject name = { .hook = &hook_run,                            \
					     .call = { BPF_FUNC_##name, { __VA_ARGS__ } }, \
					     .setup = setup_copy,                          \
					     .path = copy_path };                          \
	PRICE_FROM_1(#name, summary, run, &name, .variety = (kinds))

COPY(probe_read, "Copy from either address space", KERNEL | USER, BUFFER, SIZE);
COPY(probe_read_kernel, "Copy from the kernel", KERNEL, BUFFER, SIZE);
COPY(probe_read_user, "Copy from the process", USER, BUFFER, SIZE);
COPY(probe_read_str, "Copy a string from either space", KERNEL | USER | STRING, BUFFER, SIZE);
COPY(probe_read_kernel_str, "Copy a string from the kernel", KERNEL | STRING, BUFFER, SIZE);
COPY(probe_read_user_str, "Copy a string from the process", USER | STRING, BUFFER, SIZE);
COPY(probe_write_user, "Copy to the process", USER | WRITES, SCALAR, BUFFER, SIZE);

/*
 * A stack is cut off at the size of the buffer or of the map's value. These fill 16 frames, and a
 * larger size is priced in proportion.
 */
enum { STACK_BYTES = 128, BAD_FLAGS = 1 << 30 };

static void setup_stack_map(void)
{
	trial.map = make_map(BPF_MAP_TYPE_STACK_TRACE, 4, STACK_BYTES, 1, 0);
}

static void stack_path(int path)
{
	bool deep = trial.row->subject->hook == &hook_deep;
	long flags = deep ? 0 : path == 1 ? BAD_FLAGS : BPF_F_USER_STACK;
	int only = 0;

	if (trial.map) {
		/* A stack is either stored, or compared with the stored one. */
		if (path % 2)
			bpf_map_delete_elem(trial.map, &only);
		set_register(3, flags);
	} else {
		set_register(4, flags);
		returns_between(deep ? STACK_BYTES : 8, STACK_BYTES);
	}
	if (flags == BAD_FLAGS)
		returns(-EINVAL);
}

/* Only once, since a second call in the program would be on another stack. */
#define STACK(name, where, case_, summary, setup_, ...)                                       \
	PRICE_AT(128, #name "." case_, summary, where,                                        \
		 &(const struct subject){ .hook = &hook_##where,                              \
					  .call = { BPF_FUNC_##name, { __VA_ARGS__ }, true }, \
					  .setup = setup_,                                    \
					  .path = stack_path })

STACK(get_stackid, deep, "kernel", "Store 16 kernel frames", setup_stack_map, CONTEXT, MAP);
STACK(get_stackid, run, "user", "Store a short user stack", setup_stack_map, CONTEXT, MAP);
STACK(get_stack, deep, "kernel", "Copy 16 kernel frames", NULL, CONTEXT, BUFFER, SIZE);
STACK(get_stack, run, "user", "Copy a short user stack", NULL, CONTEXT, BUFFER, SIZE);
