#include "state.h"

#include <string.h>
#include <sys/param.h>

static const struct value nothing;

void copy_state(struct state *to, const struct state *from)
{
	memcpy(to, from, offsetof(struct state, cells) + from->depth * sizeof(struct value));
}

static const struct value *cell_at(const struct state *state, int64_t index)
{
	return index >= 0 && index < state->depth ? &state->cells[index] : &nothing;
}

static void deepen(struct state *state, unsigned int depth)
{
	while (state->depth < depth)
		state->cells[state->depth++] = nothing;
}

/* A pointer into the frame may still be there, and a store through it must not go unseen. */
static struct value doubted(struct value cell)
{
	if (!cell.bytes || !reaches_stack(&cell))
		return nothing;
	cell = either(cell, ANYTHING);
	cell.bytes = sizeof(uint64_t);
	return cell;
}

static struct value merged_cell(struct value one, struct value other, bool widening)
{
	struct value both;

	if (one.bytes != other.bytes)
		return doubted(reaches_stack(&one) ? one : other);
	if (!one.bytes)
		return nothing;
	both = widening ? widened(one, other) : either(one, other);
	both.bytes = one.bytes;
	return both;
}

void merge_state(struct state *into, const struct state *other, bool widening)
{
	into->cost.best = MIN(into->cost.best, other->cost.best);
	if (other->open != into->open ? other->open : other->cost.worst > into->cost.worst) {
		into->cost.worst = other->cost.worst;
		into->path = other->path;
		into->open = other->open;
	}
	for (int i = 0; i < MAX_BPF_REG; i++)
		into->registers[i] =
			(widening ? widened : either)(into->registers[i], other->registers[i]);
	deepen(into, other->depth);
	for (unsigned int i = 0; i < into->depth; i++)
		into->cells[i] = merged_cell(into->cells[i], *cell_at(other, i), widening);
}

static bool same(const struct value *one, const struct value *other, bool ids)
{
	return same_bounds(one, other) && (!ids || one->id == other->id);
}

bool same_state(const struct state *one, const struct state *other, bool ids)
{
	for (int i = 0; i < MAX_BPF_REG; i++)
		if (!same(&one->registers[i], &other->registers[i], ids))
			return false;
	for (unsigned int i = 0; i < MAX(one->depth, other->depth); i++)
		if (cell_at(one, i)->bytes != cell_at(other, i)->bytes ||
		    !same(cell_at(one, i), cell_at(other, i), ids))
			return false;
	return true;
}

static void narrow_copies(struct value *values, unsigned int count, struct value to)
{
	for (struct value *one = values; one < values + count; one++)
		if (one->sort == NUMBER && one->id == to.id) {
			to.bytes = one->bytes;
			*one = to;
		}
}

void narrow_register(struct state *state, unsigned int number, struct value value)
{
	if (same_bounds(&state->registers[number], &value))
		return;
	state->registers[number] = value;
	if (value.id) {
		narrow_copies(state->registers, MAX_BPF_REG, value);
		narrow_copies(state->cells, state->depth, value);
	}
}

static int64_t offset_of(int64_t cell)
{
	return -CELL_BYTES * (cell + 1);
}

/* Returns the cell that starts just there, or -1. */
static int64_t cell_of(struct value pointer, int offset, unsigned int bytes)
{
	int64_t at = pointer.low + offset;

	if (pointer.sort != STACK || pointer.low != pointer.high ||
	    at % MAX(CELL_BYTES, (int)bytes) || at < -STACK_BYTES || at >= 0)
		return -1;
	return -at / CELL_BYTES - 1;
}

struct value load_through(const struct state *state, struct value pointer, int offset,
			  unsigned int bytes)
{
	struct value found = ANYTHING;
	int64_t cell;

	if (!reaches_stack(&pointer))
		return zero_extended(found, 8 * bytes);
	cell = cell_of(pointer, offset, bytes);
	if (cell_at(state, cell)->bytes >= bytes)
		found = state->cells[cell];
	for (unsigned int i = 0; cell < 0 && i < state->depth; i++)
		if (reaches_stack(&state->cells[i]))
			found = either(found, state->cells[i]);
	return zero_extended(found, 8 * bytes);
}

void forget_stack(struct state *state, int64_t low, int64_t high)
{
	for (int64_t i = MAX(0, -high / CELL_BYTES - 1); i < state->depth; i++) {
		if (offset_of(i) + (int)sizeof(uint64_t) <= low)
			break;
		if (offset_of(i) < high && offset_of(i) + state->cells[i].bytes > low)
			state->cells[i] = doubted(state->cells[i]);
	}
}

void store_through(struct state *state, struct value pointer, int offset, unsigned int bytes,
		   struct value value)
{
	int64_t cell;

	if (!reaches_stack(&pointer))
		return;
	forget_stack(state, pointer.low + offset,
		     pointer.sort == STACK ? pointer.high + offset + bytes : 0);
	cell = cell_of(pointer, offset, bytes);
	if (cell >= 0) {
		deepen(state, (unsigned int)cell + 1);
		state->cells[cell] = zero_extended(value, 8 * bytes);
		state->cells[cell].bytes = (uint8_t)bytes;
	}
}
