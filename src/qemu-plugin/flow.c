#include "flow.h"

#include <string.h>

#include "../bench/measure/marker.h"
#include "addresses.h"
#include "caches.h"
#include "cpus.h"
#include "deferred.h"
#include "ram.h"
#include "simulate/core.h"
#include "spinning.h"
#include "tasks.h"

/* The least by which the clock must outrun the instructions for the guest to have been idle. */
#define SHORTEST_WAIT 1000
#define SOFTIRQS 16

static FILE *results;
/* Of the running CPU. */
static const struct block *previous;
static uint32_t armed;
static struct {
	const struct block *previous;
	uint32_t armed;
	double ipi_share; /* that of whoever last sent one */
} cpus[MOST_CPUS];
/* While other programs run: the function that stands for all of userspace, which is left out. */
static const struct symbol *foreign;
static bool counts_foreign;
/* How much of what runs now is the operation's, and whether that is done by a program's task. */
static double share;
static bool direct;
/* The guest's clock: its last reading, that at the last switch, and idle time not yet booked. */
static uint64_t now, switched_at, idled;
bool flow_following;
uint64_t flow_executed;

void flow_begin(FILE *out)
{
	results = out;
}

/* The swapgs or clac that an entry to the kernel starts with is part of that entry's cost. */
static enum event event_on_entering(enum role role, enum event own)
{
	if (own != EVENT_NONE && own != EVENT_MICROCODED)
		return own;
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
		return own;
	}
}

static bool starts_function(const struct instruction *instruction)
{
	return instruction->address == instruction->symbol->address;
}

/* The clock's own fences are there, and a worker's waiting for its turn. */
static bool counts_in_userspace(enum event event)
{
	return event == EVENT_REP || event == EVENT_RDTSC || event == EVENT_DIVIDE;
}

void flow_prepare(struct block *block)
{
	block->plain = !addresses_wanted;
	for (size_t i = 0; i < block->count; i++) {
		struct instruction *one = &block->instructions[i];

		one->symbol = symbol_at(one->address);
		if (one->is.action == ACTION_MARKER && one->is.operand < MARK_START)
			block->phase = one->is.operand;
		if (one->address < KERNEL_START)
			one->is.event =
				counts_in_userspace(one->is.event) ? one->is.event : EVENT_NONE;
		else if (starts_function(one))
			one->is.event = event_on_entering(one->symbol->role, one->is.event);
		if (one->symbol != block->instructions[0].symbol || one->is.event != EVENT_NONE ||
		    one->is.action == ACTION_MARKER || one->is.action == ACTION_RDTSC)
			block->plain = false;
		if (one->is.action == ACTION_PAUSE && cpu_count == 1)
			one->is.action = ACTION_NONE;
		block->local = block->plain && one->is.action == ACTION_NONE;
	}
	block->start = block->instructions[0].address;
	block->symbol = block->instructions[0].symbol;
	block->in_function = block->symbol->role == ROLE_FUNCTION;
	block->ending = block->instructions[block->count - 1].is.action;
	if (simulating)
		core_prepare(block);
}

static void find_share(void)
{
	direct = task->in_program && !task->bystander && task->borrowed == NO_SHARE;
	if (direct)
		share = tally.sampling;
	else
		share = task->borrowed == NO_SHARE ? task->share : task->borrowed;
}

/* Deferred work that is done before a sample ends is part of that sample. */
static bool is_own(void)
{
	return direct || share == 1;
}

static bool booking(void)
{
	return direct && tally.sampling;
}

static bool is_foreign(void)
{
	return foreign && task->node->symbol == foreign && !counts_foreign;
}

void missed(enum simulated what)
{
	task->node->spent.simulated[what] += share;
}

static void book(uint64_t instructions)
{
	if (is_foreign()) {
		tally.foreign += instructions;
		if (simulating)
			task->node->spent.simulated[SIMULATED_USER_INSTRUCTIONS] +=
				share * (double)instructions;
		return;
	}
	task->node->spent.instructions += share * (double)instructions;
	if (is_own())
		tally.metrics[METRIC_INSTRUCTIONS] += instructions;
	else if (!task->idle)
		tally.apart += instructions;
	if (spinning_watches)
		spinning_note(task->node, instructions, share, is_own());
}

static void descend(struct node *parent, const struct symbol *symbol)
{
	task->node = child_of(parent, symbol);
	task->node->spent.calls += share;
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
	for (struct node *up = node; up != task->base && up != top() && up != &root;
	     up = up->parent)
		if (up->symbol == symbol) {
			task->node = up;
			return;
		}
	descend(node->symbol->role >= ROLE_TRAMPOLINE ? node->parent : node, symbol);
}

static void clear_stack(void)
{
	task->depth = 0;
	task->borrowed = NO_SHARE;
	task->base = top();
}

/* Work for someone else, until the function that was last called returns. */
static void borrow(double their_share)
{
	task->borrowed = their_share;
	task->base = task->node = deferred_root;
	find_share();
}

static struct frame *push(enum role role, uint64_t return_address)
{
	struct frame *frame;

	if (task->depth == DEEPEST) {
		clear_stack();
		task->node = top();
	}
	frame = &task->frames[task->depth++];
	*frame = (struct frame){ task->node,	task->base, return_address, role, task->borrowed,
				 task->pending, 0 };
	task->base = task->node;
	return frame;
}

static const struct frame *pop_to(size_t depth)
{
	const struct frame *frame = &task->frames[depth];

	task->depth = depth;
	task->borrowed = frame->callers_borrowed;
	task->node = frame->caller;
	task->base = frame->callers_base;
	find_share();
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
	if (!task->depth && task->node->symbol->role < ROLE_TRAMPOLINE && !task->seen_in_user)
		task->node = top();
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
			task->node->spent.events[EVENT_REP_BYTES] -= task->pending.operand;
		}
		return;
	}
	task->pending.action = ACTION_NONE;
	if (booking() && frame->booked_sample == tally.number) {
		task->node->spent.instructions--;
		addresses_add(address, -1);
		tally.metrics[METRIC_INSTRUCTIONS]--;
	}
}

static void follow_marker(uint32_t marker)
{
	static uint32_t value;

	if (marker == MARK_BYSTANDER || marker == MARK_START) {
		task->bystander = marker == MARK_BYSTANDER;
		task->share = 0;
		find_share();
	}
	if (marker == MARK_USERSPACE)
		counts_foreign = true;
	if (marker == MARK_SUBTRACT)
		tally_subtract();
	if (marker >= MARK_BYSTANDER)
		return;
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

void flow_phase(uint32_t marker)
{
	if (marker == MARK_DONE)
		tally_write(results);
	if (marker == MARK_BENCHMARK || marker == MARK_READY) {
		tally_forget_samples();
		deferred_forget();
		caches_forget();
		core_start_following();
		spinning_forget();
		tasks_forget();
		find_share();
		memset(cpus, 0, sizeof(cpus));
		previous = NULL;
	}
	if (marker == MARK_BENCHMARK) {
		core_forget();
		counts_foreign = false;
	}
	if (marker == MARK_BENCHMARK || marker == MARK_EXTERNAL)
		foreign = marker == MARK_EXTERNAL ? symbol_at(KERNEL_START - 1) : NULL;
	flow_following = marker == MARK_READY;
}

static void retire_one(const struct instruction *one)
{
	bool reads_clock = one->is.action == ACTION_RDTSC && one->address < KERNEL_START;

	jump_to(one->symbol);
	book(1);
	addresses_add(one->address, share);
	if (one->is.event != EVENT_NONE && !(reads_clock && armed))
		task->node->spent.events[one->is.event] += share;
	if (one->is.action == ACTION_MARKER) {
		follow_marker(one->is.operand);
	} else if (reads_clock) {
		if (armed == MARK_START)
			tally_start_sample();
		else if (armed == MARK_STOP)
			tally_stop_sample();
		armed = 0;
		find_share();
	}
}

static void book_repeat(const struct instruction *rep)
{
	task->node->spent.events[EVENT_REP_BYTES] += share * rep->is.operand;
	if (is_foreign())
		tally.foreign++;
	else if (is_own())
		tally.repeats++;
	else if (!task->idle)
		tally.apart++;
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
		task->pending = (struct pending){ last->is.action, last->is.event, last->address,
						  block->end, last->is.operand };
	if (task->pending.action == ACTION_PAUSE && last->address >= KERNEL_START)
		spinning_pause(last->address, task->node, share, is_own());
}

/* With several CPUs, the guest was idle for as long as its clock outran their instructions. */
static void read_clock(void)
{
	static uint64_t ahead, sample;

	now = clock_reading();
	if (cpu_count == 1)
		return;
	if (sample == tally.number && (int64_t)(now - flow_executed - ahead) >= SHORTEST_WAIT)
		idled += now - flow_executed - ahead;
	ahead = now - flow_executed;
	sample = tally.number;
}

/* Idle time is put down to the sleep that ended it: that of the next program's task to run. */
static void switch_tasks(const struct symbol *switcher)
{
	if (task->idle && tally.sampling && cpu_count == 1)
		idled += now - switched_at;
	switched_at = now;
	tasks_switch(argument(0), argument(1));
	find_share();
	jump_to(switcher);
	if (task->in_program) {
		task->node->spent.waited += (double)idled;
		task->node->spent.waits += idled > 0;
		tally.metrics[METRIC_WAITED] += idled;
		idled = 0;
	}
}

/* As an item of deferred work. Each CPU has its own. */
static uint64_t softirq(uint32_t number)
{
	return number + SOFTIRQS * current_cpu_number;
}

static void follow_hook(const struct hook *hook)
{
	double raised;

	switch (hook->deed) {
	case DEED_QUEUES:
		deferred_queue(argument(hook->which), share);
		break;
	case DEED_WAKES:
		tasks_wake(argument(0), share);
		break;
	case DEED_STARTS:
		tasks_start(argument(0));
		break;
	case DEED_RAISES:
		deferred_queue(softirq((uint32_t)argument(0)), share);
		break;
	case DEED_ADDS_TO_BATCH:
		deferred_add_to_batch(share);
		break;
	case DEED_FREES_BATCH:
		borrow(deferred_share_of_batch());
		break;
	case DEED_SERVES_SOFTIRQ:
		raised = deferred_take(softirq(hook->which));
		if (!direct && raised != NO_SHARE)
			borrow(raised);
		break;
	case DEED_SERVES_TICK:
		borrow(0);
		break;
	case DEED_FREES_PAGE_TABLES:
		core_free_page_tables(argument(hook->which));
		break;
	case DEED_IDLES:
		break;
	}
}

/* The kernel calls a queued item's function through a pointer, with the item as its argument. */
static void call(const struct symbol *symbol)
{
	bool indirect =
		task->pending.event == EVENT_INDIRECT_BRANCH || symbol->role == ROLE_INDIRECT_THUNK;
	uint64_t item = indirect && !direct ? argument(0) : 0;
	double queued = item >= KERNEL_START ? deferred_take(item) : NO_SHARE;

	push(symbol->role, task->pending.next);
	if (queued != NO_SHARE)
		borrow(queued);
	descend(task->node, symbol);
}

/* An IPI is served for whoever sent it, and any other interrupt for nobody. */
static void interrupt(const struct symbol *entry)
{
	double senders = 0;

	if (cpu_count > 1 && receives_ipi(entry->name))
		senders = cpus[current_cpu_number].ipi_share;
	tally.interrupts += !senders;
	push(entry->role, 0);
	borrow(senders);
	tally_add(METRIC_IPIS, 1, senders, is_own());
	task->pending = (struct pending){ 0 };
}

static void arrive(const struct instruction *at)
{
	const struct symbol *symbol = at->symbol;
	bool from_elsewhere = task->node->symbol != symbol;

	/* An iret to the next instruction only serialises the CPU. */
	if (task->pending.action == ACTION_IRET && at->address != task->pending.next)
		resume_at(at->address);

	if (at->address < KERNEL_START) {
		task->seen_in_user = task->in_program = true;
		clear_stack();
		find_share();
	} else if ((symbol->role == ROLE_INTERRUPT && starts_function(at)) ||
		   (symbol->role == ROLE_INTERRUPT_STUBS && from_elsewhere)) {
		interrupt(symbol);
	} else if (symbol->role == ROLE_EXCEPTION && starts_function(at)) {
		push(symbol->role, 0)->booked_sample = tally.sampling ? tally.number : 0;
		descend(task->node, symbol);
		task->pending = (struct pending){ 0 };
	} else if (task->pending.action == ACTION_RETURN) {
		return_to(at->address);
	} else if (task->pending.action == ACTION_CALL) {
		/* The call in a retpoline or a return thunk only works on the return predictor. */
		if ((from_elsewhere || starts_function(at)) && symbol->role != ROLE_SAFE_RETURN)
			call(symbol);
	}
	if (symbol->hook && starts_function(at))
		follow_hook(symbol->hook);
	/* The idle task has been in its loop since long before we followed. */
	task->idle |= symbol->hook && symbol->hook->deed == DEED_IDLES;
	jump_to(symbol);
	if (symbol->role == ROLE_SWITCH && starts_function(at))
		switch_tasks(symbol);
}

static __attribute__((noinline)) void enter_in_full(const struct block *block, uint64_t started)
{
	const struct instruction *first = block->instructions;

	if (previous) {
		bool faulted = started && started < previous->count &&
			       first->symbol->role == ROLE_EXCEPTION;

		retire(previous, started - faulted);
	}
	if (task->pending.action == ACTION_RDTSC && tally.sampling)
		read_clock();
	arrive(first);
}

/* This runs for every block, so the two commonest steps are taken without the general path. */
void flow_enter(const struct block *block, uint64_t started)
{
	const struct instruction *first = block->instructions;

	if (simulating && previous)
		core_leave(previous, started, block);
	if (task->pending.action == ACTION_REP) {
		if (block == previous && task->pending.address == first->address)
			book_repeat(first);
		else
			enter_in_full(block, started);
	} else if (previous && previous->local && block->symbol == task->node->symbol &&
		   block->in_function) {
		book(started);
	} else {
		enter_in_full(block, started);
	}
	previous = block;
	if (simulating)
		core_fetch(block);
}

static void skip_over(uint64_t address, uint64_t place, uint64_t bytes, bool writes)
{
	core_access_string(address, bytes);
	for (uint64_t done = 0, part; cpu_count > 1 && done < bytes; done += part) {
		part = LINE_BYTES - (address + done) % LINE_BYTES;
		part = part < bytes - done ? part : bytes - done;
		flow_access(address + done, ram_physical(place + done), part, writes);
	}
}

void flow_skip(const struct stretch *done)
{
	task->node->spent.events[EVENT_REP_BYTES] += share * (double)done->bytes;
	if (done->copies)
		skip_over(done->from, done->from_place, done->bytes, false);
	skip_over(done->to, done->to_place, done->bytes, true);
}

void flow_switch_cpu(unsigned int cpu)
{
	cpus[current_cpu_number].previous = previous;
	cpus[current_cpu_number].armed = armed;
	previous = cpus[cpu].previous;
	armed = cpus[cpu].armed;
	tasks_switch_cpu(cpu);
	current_cpu_number = cpu;
	spinning_switch();
	core_switch_cpu(cpu);
	if (task)
		find_share();
}

void flow_access(uint64_t address, uint64_t physical, unsigned int bytes, bool writes)
{
	struct access access = { address, physical, bytes, writes, task->node, share };
	unsigned int moved = caches_access(&access);

	if (moved)
		tally_add(METRIC_TRANSFERS, moved, share, is_own());
}

void flow_send_ipi(void)
{
	for (unsigned int cpu = 0; cpu < cpu_count; cpu++)
		if (cpu != current_cpu_number)
			cpus[cpu].ipi_share = share;
}
