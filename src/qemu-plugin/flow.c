#include "flow.h"

#include "../bench/measure/marker.h"
#include "memory.h"

/* Beyond this the stack is a misreading, such as of a function that never returns. */
#define DEEPEST 512
#define BUCKETS 1024

/* What the last instruction left for the next block to complete. An interrupt can come between. */
struct pending {
	enum action action;
	uint64_t address, next;
	uint32_t operand;
};

struct frame {
	struct node *caller, *callers_base;
	uint64_t return_address; /* zero if the CPU made this frame: an interrupt or exception */
	enum role role;
	struct pending interrupted;
	uint64_t booked_sample; /* the sample that has an instruction which may have faulted */
};

struct task {
	struct node *node;
	struct node *base; /* what the function that was last called hangs from */
	struct pending pending;
	size_t depth;
	unsigned int interrupts;
	bool seen_in_user;
	bool intruder; /* a kernel thread that took the CPU from a task that still had work */
	uint64_t stack;
	struct task *next_in_bucket;
	struct frame frames[DEEPEST];
};

static FILE *results;
static struct task *task, *sleeping[BUCKETS];
static const struct block *previous;
static uint64_t outgoing_stack, incoming_stack;
static uint32_t armed;
/* While other programs run: the one function that stands for all of userspace, which is left out.
 */
static const struct symbol *foreign;
bool flow_following;

static struct task *new_task(void)
{
	struct task *made = must(calloc(1, sizeof(*made)));

	made->node = made->base = &root;
	return made;
}

void flow_begin(FILE *out)
{
	results = out;
}

static enum event event_on_entering(enum role role)
{
	switch (role) {
	case ROLE_EXCEPTION:
		return EVENT_EXCEPTION;
	case ROLE_SYSCALL:
		return EVENT_SYSCALL;
	case ROLE_SWITCH:
		return EVENT_CONTEXT_SWITCH;
	case ROLE_INDIRECT_THUNK:
		return EVENT_INDIRECT_THUNK;
	case ROLE_RETURN_THUNK:
		return EVENT_RETURN_THUNK;
	default:
		return EVENT_NONE;
	}
}

static bool starts_function(const struct instruction *instruction)
{
	return instruction->address == instruction->symbol->address;
}

void flow_prepare(struct block *block)
{
	block->plain = true;
	for (size_t i = 0; i < block->count; i++) {
		struct instruction *one = &block->instructions[i];

		one->symbol = symbol_at(one->address);
		if (one->is.action == ACTION_MARKER && one->is.operand < MARK_START)
			block->phase = one->is.operand;
		/* User code is the same on every kernel, and the clock's own fences are in it. */
		if (one->address < KERNEL_START)
			one->is.event = EVENT_NONE;
		else if (starts_function(one) && one->is.event == EVENT_NONE)
			one->is.event = event_on_entering(one->symbol->role);
		if (one->symbol != block->instructions[0].symbol || one->is.event != EVENT_NONE ||
		    one->is.action == ACTION_MARKER || one->is.action == ACTION_RDTSC)
			block->plain = false;
		block->local = block->plain && one->is.action == ACTION_NONE;
	}
}

static bool booking(void)
{
	return tally.sampling && !task->interrupts && !task->intruder;
}

static bool is_foreign(void)
{
	return foreign && task->node->symbol == foreign;
}

static void book(uint64_t instructions)
{
	if (is_foreign())
		tally.foreign += instructions;
	else if (booking())
		spent_in(task->node)->instructions += instructions;
	else
		tally.apart += instructions;
}

static void descend(struct node *parent, const struct symbol *symbol)
{
	task->node = child_of(parent, symbol);
	if (booking())
		spent_in(task->node)->calls++;
}

/* A tail call shows as a callee, and a jump back, as from a .cold part, as its return. */
static void jump_to(const struct symbol *symbol)
{
	struct node *node = task->node;

	if (node->symbol == symbol)
		return;
	if (symbol->address < KERNEL_START) {
		task->node = child_of(&root, foreign ? foreign : symbol);
		return;
	}
	for (struct node *up = node; up != task->base && up != &root; up = up->parent)
		if (up->symbol == symbol) {
			task->node = up;
			return;
		}
	descend(node != &root && node->symbol->role >= ROLE_TRAMPOLINE ? node->parent : node,
		symbol);
}

static void clear_stack(void)
{
	task->depth = task->interrupts = 0;
	task->base = &root;
}

static struct frame *push(const struct symbol *symbol, uint64_t return_address)
{
	struct frame *frame;

	if (task->depth == DEEPEST) {
		clear_stack();
		task->node = &root;
	}
	frame = &task->frames[task->depth++];
	*frame = (struct frame){ task->node,   task->base,    return_address,
				 symbol->role, task->pending, 0 };
	task->interrupts += symbol->role == ROLE_INTERRUPT;
	task->base = task->node;
	descend(task->node, symbol);
	return frame;
}

static const struct frame *pop_to(size_t depth)
{
	const struct frame *frame = &task->frames[depth];

	task->depth = depth;
	task->interrupts -= frame->role == ROLE_INTERRUPT;
	task->node = frame->caller;
	task->base = frame->callers_base;
	return frame;
}

/* A return that matches no call, as a retpoline's, is a jump. */
static void return_to(uint64_t address)
{
	for (size_t depth = task->depth; depth && task->frames[depth - 1].return_address; depth--)
		if (task->frames[depth - 1].return_address == address) {
			pop_to(depth - 1);
			return;
		}
	/* A task whose calls were made before we watched, or by the fork that created it. */
	if (!task->depth && task->node != &root && task->node->symbol->role < ROLE_TRAMPOLINE &&
	    !task->seen_in_user)
		task->node = &root;
}

/* Pick up what an interrupt or exception broke off. */
static void resume_at(uint64_t address)
{
	size_t depth = task->depth;
	const struct frame *frame;

	while (depth && task->frames[depth - 1].return_address)
		depth--;
	if (!depth)
		return;
	frame = pop_to(depth - 1);
	task->pending = frame->interrupted;
	if (frame->role != ROLE_EXCEPTION || address != task->pending.address)
		return;

	/* The block's last instruction runs again, so it had faulted and was booked too early. */
	if (is_foreign()) {
		task->pending.action = ACTION_NONE;
		tally.foreign -= frame->booked_sample == tally.number;
		return;
	}
	if (task->pending.action == ACTION_REP) {
		if (booking() && frame->booked_sample == tally.number) {
			tally.repeats--;
			spent_in(task->node)->events[EVENT_REP_BYTES] -= task->pending.operand;
		}
		return;
	}
	task->pending.action = ACTION_NONE;
	if (booking() && frame->booked_sample == tally.number)
		spent_in(task->node)->instructions--;
}

static void follow_marker(uint32_t marker)
{
	static uint32_t value;

	armed = marker;
	if (marker == MARK_LETTER)
		tally_add_letter(value);
	else if (marker == MARK_NUMBER)
		tally_number_samples(value);
	if (marker == MARK_ZERO || marker == MARK_ONE)
		value = value << 1 | (marker == MARK_ONE);
	else if (marker != MARK_STOP) /* A child may stop its sample late. */
		value = 0;
}

/* What happened to the stacks while we were not following is unknown. */
static void forget_tasks(void)
{
	for (size_t i = 0; i < BUCKETS; i++)
		while (sleeping[i]) {
			struct task *first = sleeping[i];

			sleeping[i] = first->next_in_bucket;
			free(first);
		}
	free(task);
	task = new_task();
	previous = NULL;
	outgoing_stack = incoming_stack = 0;
}

void flow_phase(uint32_t marker)
{
	if (marker == MARK_DONE)
		tally_write(results);
	if (marker == MARK_BENCHMARK || marker == MARK_READY) {
		tally_forget_samples();
		forget_tasks();
	}
	if (marker == MARK_BENCHMARK || marker == MARK_EXTERNAL)
		foreign = marker == MARK_EXTERNAL ? symbol_at(KERNEL_START - 1) : NULL;
	flow_following = marker == MARK_READY;
}

static void retire_one(const struct instruction *one)
{
	jump_to(one->symbol);
	book(1);
	if (one->is.event != EVENT_NONE && booking())
		spent_in(task->node)->events[one->is.event]++;
	if (one->is.action == ACTION_MARKER) {
		follow_marker(one->is.operand);
	} else if (one->is.action == ACTION_RDTSC && one->address < KERNEL_START) {
		if (armed == MARK_START)
			tally_start_sample();
		else if (armed == MARK_STOP)
			tally_stop_sample();
		armed = 0;
	}
}

static void book_repeat(const struct instruction *rep)
{
	if (is_foreign()) {
		tally.foreign++;
	} else if (booking()) {
		tally.repeats++;
		spent_in(task->node)->events[EVENT_REP_BYTES] += rep->is.operand;
	} else {
		tally.apart++;
	}
}

static void retire(const struct block *block, size_t count)
{
	const struct instruction *first = block->instructions, *last = first + block->count - 1;
	/* QEMU runs a rep once for each element, and once more to find that none is left. */
	bool repeat = task->pending.action == ACTION_REP && task->pending.address == first->address;

	if (repeat && count)
		book_repeat(first);
	if (!block->plain)
		for (size_t i = repeat; i < count; i++)
			retire_one(&block->instructions[i]);
	else if (count > repeat)
		book(count - repeat);

	if (count < block->count)
		task->pending = (struct pending){ 0 };
	else
		task->pending = (struct pending){ last->is.action, last->address, block->end,
						  last->is.operand };
}

static bool was_preempted(void)
{
	for (size_t i = 0; i < task->depth; i++)
		if (task->frames[i].role == ROLE_PREEMPTION)
			return true;
	return task->interrupts || task->intruder;
}

/* Returns the link that points to the task asleep on `stack`, or to the end of its list. */
static struct task **link_to(uint64_t stack)
{
	struct task **link = &sleeping[(stack >> 14) % BUCKETS];

	while (*link && (*link)->stack != stack)
		link = &(*link)->next_in_bucket;
	return link;
}

static struct task *take(uint64_t stack)
{
	struct task **link = link_to(stack), *found = *link;

	if (found)
		*link = found->next_in_bucket;
	return found;
}

static void switch_tasks(void)
{
	const struct pending pending = task->pending;
	bool preempted = was_preempted();

	/* A task that exited stays in the table until its place on its stack is used again. */
	free(take(outgoing_stack));
	task->stack = outgoing_stack;
	task->next_in_bucket = NULL;
	*link_to(outgoing_stack) = task;

	task = take(incoming_stack);
	if (!task)
		task = new_task();
	task->pending = pending;
	/* Under a real workload, what kernel threads do is mostly work that it left for them. */
	task->intruder = preempted && !task->seen_in_user && !foreign;
	outgoing_stack = incoming_stack = 0;
}

void flow_pushed(uint64_t address)
{
	outgoing_stack = address;
}

void flow_popped(uint64_t address)
{
	/* A task's first pop reads what its last push wrote. */
	if (outgoing_stack && !incoming_stack)
		incoming_stack = address;
}

static void arrive(const struct instruction *at)
{
	const struct symbol *symbol = at->symbol;
	bool from_elsewhere = task->node->symbol != symbol;

	/* An iret to the next instruction only serialises the CPU. */
	if (task->pending.action == ACTION_IRET && at->address != task->pending.next)
		resume_at(at->address);

	if (at->address < KERNEL_START) {
		clear_stack();
		task->seen_in_user = true;
		task->intruder = false;
	} else if (symbol->role == ROLE_INTERRUPT && from_elsewhere) {
		tally.interrupts++;
		push(symbol, 0);
		task->pending = (struct pending){ 0 };
	} else if (symbol->role == ROLE_EXCEPTION && starts_function(at)) {
		push(symbol, 0)->booked_sample = tally.sampling ? tally.number : 0;
		task->pending = (struct pending){ 0 };
	} else if (task->pending.action == ACTION_RETURN) {
		return_to(at->address);
	} else if (task->pending.action == ACTION_CALL) {
		/* A call within a function, as in a retpoline, only works on the return predictor.
		 */
		if (task->node->symbol != symbol || starts_function(at))
			push(symbol, task->pending.next);
	}
	jump_to(symbol);
}

static __attribute__((noinline)) void enter_in_full(const struct block *block, uint64_t started)
{
	const struct instruction *first = block->instructions;

	if (previous) {
		bool faulted = started && started < previous->count &&
			       first->symbol->role == ROLE_EXCEPTION;

		retire(previous, started - faulted);
	}
	if (incoming_stack)
		switch_tasks();
	arrive(first);
}

/* This runs for every block, so the two commonest steps are taken without the general path. */
void flow_enter(const struct block *block, uint64_t started)
{
	const struct instruction *first = block->instructions;

	if (task->pending.action == ACTION_REP) {
		if (block == previous && task->pending.address == first->address)
			book_repeat(first);
		else
			enter_in_full(block, started);
	} else if (previous && previous->local && first->symbol == task->node->symbol &&
		   first->symbol->role == ROLE_FUNCTION) {
		if (tally.sampling)
			book(started);
	} else {
		enter_in_full(block, started);
	}
	previous = block;
}
