#include "value.h"

#include <sys/param.h>

typedef __int128 wide;

struct span {
	wide low, high;
};

static struct span span_of(struct value value)
{
	return value.sort == NUMBER ? (struct span){ value.low, value.high }
				    : (struct span){ INT64_MIN, INT64_MAX };
}

/* The same bits, read as a number of `bits` that is signed or not. */
static struct span wrapped(struct span span, unsigned int bits, bool is_signed)
{
	wide size = (wide)1 << bits, least = is_signed ? -size / 2 : 0;
	wide low = ((span.low - least) & (size - 1)) + least, high = low + (span.high - span.low);

	return high < least + size ? (struct span){ low, high }
				   : (struct span){ least, least + size - 1 };
}

static struct span common(struct span one, struct span other)
{
	return (struct span){ MAX(one.low, other.low), MIN(one.high, other.high) };
}

struct value ranged(enum sort sort, int64_t low, int64_t high)
{
	struct span half = wrapped((struct span){ low, high }, 32, true);

	if (sort != NUMBER)
		half = (struct span){ INT32_MIN, INT32_MAX };
	return (struct value){ low, high, (int32_t)half.low, (int32_t)half.high, .sort = sort };
}

static struct value number(struct span span)
{
	span = wrapped(span, 64, true);
	return ranged(NUMBER, (int64_t)span.low, (int64_t)span.high);
}

static struct span seen_as(struct value value, unsigned int bits, bool is_signed)
{
	struct span span = wrapped(span_of(value), bits, is_signed);
	struct span half = { value.low32, value.high32 };

	if (bits <= 32)
		half = common(span, wrapped(half, bits, is_signed));
	/* They contradict each other only on a path that cannot be taken. */
	return bits <= 32 && half.low <= half.high ? half : span;
}

static struct value extended(struct value value, unsigned int bits, bool is_signed)
{
	struct value result;

	if (bits == 64)
		return value;
	result = number(seen_as(value, bits, is_signed));
	if (bits == 32 && value.sort == NUMBER) {
		result.low32 = value.low32;
		result.high32 = value.high32;
	}
	if (value.sort == NUMBER && result.low == value.low && result.high == value.high)
		result.id = value.id;
	return result;
}

struct value zero_extended(struct value value, unsigned int bits)
{
	return extended(value, bits, false);
}

struct value sign_extended(struct value value, unsigned int bits)
{
	return extended(value, bits, true);
}

static bool is_exact(struct span span)
{
	return span.low == span.high;
}

static wide ones_up_to(wide most)
{
	wide ones = 0;

	while (ones < most)
		ones = 2 * ones + 1;
	return ones;
}

static struct span product(struct span a, struct span b)
{
	wide corners[] = { a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high };

	return (struct span){ MIN(MIN(corners[0], corners[1]), MIN(corners[2], corners[3])),
			      MAX(MAX(corners[0], corners[1]), MAX(corners[2], corners[3])) };
}

static struct span exactly(wide result)
{
	return (struct span){ result, result };
}

/* Dividing by zero gives zero, and leaves the remainder as it was. */
static struct span divided(const struct bpf_insn *insn, struct span a, struct span b)
{
	bool is_division = BPF_OP(insn->code) == BPF_DIV;

	if (is_exact(a) && is_exact(b))
		return exactly(!b.low	     ? a.low * !is_division
			       : is_division ? a.low / b.low
					     : a.low % b.low);
	if (a.low < 0 || b.low < 0)
		return (struct span){ INT64_MIN, INT64_MAX };
	if (!b.low)
		return (struct span){ 0, a.high };
	return is_division ? (struct span){ a.low / b.high, a.high / b.low }
			   : (struct span){ 0, MIN(a.high, b.high - 1) };
}

static struct span shifted(int operation, struct value left, struct span by, unsigned int bits)
{
	struct span a = seen_as(left, bits, operation != BPF_RSH);

	by = wrapped(by, bits == 64 ? 6 : 5, false);
	if (operation != BPF_LSH)
		return (struct span){ MIN(a.low >> by.low, a.low >> by.high),
				      MAX(a.high >> by.low, a.high >> by.high) };
	/* Up and down again by 32 is how the first instruction sets convert an int. */
	if (by.low >= 32)
		a = seen_as(left, 32, true);
	return product(a, (struct span){ (wide)1 << by.low, (wide)1 << by.high });
}

static struct span calculated(const struct bpf_insn *insn, struct value left, struct value right,
			      unsigned int bits)
{
	struct span a = seen_as(left, bits, true), b = seen_as(right, bits, true);
	struct span x = seen_as(left, bits, false), y = seen_as(right, bits, false);
	bool exact = is_exact(x) && is_exact(y);

	switch (BPF_OP(insn->code)) {
	case BPF_ADD:
		return (struct span){ a.low + b.low, a.high + b.high };
	case BPF_SUB:
		return (struct span){ a.low - b.high, a.high - b.low };
	case BPF_NEG:
		return (struct span){ -a.high, -a.low };
	case BPF_MUL:
		return product(a, b);
	case BPF_DIV:
	case BPF_MOD:
		return insn->off ? divided(insn, a, b) : divided(insn, x, y);
	case BPF_AND:
		return exact ? exactly(x.low & y.low) : (struct span){ 0, MIN(x.high, y.high) };
	case BPF_OR:
		return exact ? exactly(x.low | y.low)
			     : (struct span){ MAX(x.low, y.low), ones_up_to(MAX(x.high, y.high)) };
	case BPF_XOR:
		return exact ? exactly(x.low ^ y.low)
			     : (struct span){ 0, ones_up_to(MAX(x.high, y.high)) };
	default:
		return shifted(BPF_OP(insn->code), left, y, bits);
	}
}

static struct value anywhere_from(int64_t low)
{
	return ranged(MAYBE_STACK, MAX(low, -STACK_BYTES), INT64_MAX);
}

static struct value moved(struct value pointer, struct span by)
{
	wide low = pointer.low + by.low, high = pointer.high + by.high;
	bool bounded = low >= INT32_MIN && high <= INT32_MAX;

	if (pointer.sort == STACK && bounded)
		return ranged(STACK, (int64_t)low, (int64_t)high);
	if (reaches_stack(&pointer))
		return anywhere_from((int64_t)MAX(MIN(low, 0), -STACK_BYTES));
	if (pointer.sort != MEMORY)
		return pointer.sort == CONTEXT ? pointer : ANYTHING;
	pointer.id *= bounded;
	pointer.low = bounded ? (int64_t)low : 0;
	pointer.high = bounded ? (int64_t)high : 0;
	return pointer;
}

static bool have_one_base(const struct value *one, const struct value *other)
{
	return one->sort == other->sort &&
	       (one->sort == STACK || (one->sort == MEMORY && one->id && one->id == other->id));
}

static struct value swapped(const struct bpf_insn *insn, struct value value)
{
	unsigned int bits = insn->imm == 16 || insn->imm == 32 ? (unsigned int)insn->imm : 64;
	bool to_little = insn->code == (BPF_ALU | BPF_END | BPF_TO_LE);

	return zero_extended(to_little ? value : ANYTHING, bits);
}

struct value computed(const struct bpf_insn *insn, struct value left, struct value right)
{
	unsigned int bits = BPF_CLASS(insn->code) == BPF_ALU64 ? 64 : 32;
	int operation = BPF_OP(insn->code);
	struct span by = span_of(right);

	if (operation == BPF_END)
		return swapped(insn, left);
	if (operation == BPF_MOV && (insn->off == 8 || insn->off == 16 || insn->off == 32))
		return zero_extended(sign_extended(right, (unsigned int)insn->off), bits);
	if (operation == BPF_MOV) /* With any other offset it casts a pointer into an arena. */
		return insn->off ? ANYTHING : zero_extended(right, bits);
	if (bits == 64 && operation == BPF_SUB && have_one_base(&left, &right))
		return number(
			(struct span){ (wide)left.low - right.high, (wide)left.high - right.low });
	if (bits == 64 && operation == BPF_SUB && left.sort != NUMBER && right.sort != NUMBER)
		return reaches_stack(&left) ? anywhere_from(-STACK_BYTES) : ANYTHING;
	if (bits == 64 && operation == BPF_SUB && left.sort != NUMBER)
		return moved(left, (struct span){ -by.high, -by.low });
	if (bits == 64 && operation == BPF_ADD && (left.sort != NUMBER || right.sort != NUMBER))
		return left.sort == NUMBER || reaches_stack(&right) ? moved(right, span_of(left))
								    : moved(left, by);
	return zero_extended(number(calculated(insn, left, right, bits)), bits);
}

static void exclude(struct span *from, struct span what)
{
	if (is_exact(what)) {
		from->high -= from->high == what.low;
		from->low += from->low == what.low;
	}
}

/* `operation` is one of equal, not equal, greater, and greater or equal. */
static bool narrow(int operation, struct span *a, struct span *b)
{
	struct span before = *a;
	int gap = operation == BPF_JGT;

	if (operation == BPF_JEQ) {
		*a = *b = common(*a, *b);
	} else if (operation == BPF_JNE) {
		exclude(a, *b);
		exclude(b, before);
	} else {
		a->low = MAX(a->low, b->low + gap);
		b->high = MIN(b->high, a->high - gap);
	}
	return a->low <= a->high && b->low <= b->high;
}

/* Add what has been learnt of its lowest `bits`. */
static bool learn(struct value *value, struct span span, unsigned int bits)
{
	struct span whole = span_of(*value), half = { value->low32, value->high32 };

	if (value->sort != NUMBER)
		return true;
	if (bits == 64)
		whole = common(whole, wrapped(span, 64, true));
	if (whole.low > whole.high)
		return false;
	half = common(half, wrapped(bits == 64 ? whole : span, 32, true));
	if (half.low > half.high)
		return false;
	if (whole.low >= INT32_MIN && whole.high <= INT32_MAX)
		whole = common(whole, half);
	else if (whole.low >= 0 && whole.high <= UINT32_MAX)
		whole = common(whole, wrapped(half, 32, false));
	if (whole.low > whole.high)
		return false;
	value->low = (int64_t)whole.low;
	value->high = (int64_t)whole.high;
	value->low32 = (int32_t)half.low;
	value->high32 = (int32_t)half.high;
	return true;
}

bool may_hold(const struct bpf_insn *insn, bool taken, struct value *left, struct value *right)
{
	static const struct {
		int as;
		bool is_signed, turned;
	} tests[16] = {
		[BPF_JEQ >> 4] = { BPF_JEQ, false, false },
		[BPF_JNE >> 4] = { BPF_JNE, false, false },
		[BPF_JGT >> 4] = { BPF_JGT, false, false },
		[BPF_JGE >> 4] = { BPF_JGE, false, false },
		[BPF_JLT >> 4] = { BPF_JGT, false, true },
		[BPF_JLE >> 4] = { BPF_JGE, false, true },
		[BPF_JSGT >> 4] = { BPF_JGT, true, false },
		[BPF_JSGE >> 4] = { BPF_JGE, true, false },
		[BPF_JSLT >> 4] = { BPF_JGT, true, true },
		[BPF_JSLE >> 4] = { BPF_JGE, true, true },
	};
	unsigned int bits = BPF_CLASS(insn->code) == BPF_JMP ? 64 : 32, which = insn->code >> 4;
	int operation = tests[which].as;
	bool is_equality = operation == BPF_JEQ || operation == BPF_JNE;
	bool is_signed = tests[which].is_signed || is_equality;
	bool turned = tests[which].turned != (!taken && !is_equality);
	struct span a = seen_as(*left, bits, is_signed), b = seen_as(*right, bits, is_signed);

	if (BPF_OP(insn->code) == BPF_JSET)
		return !is_exact(a) || !is_exact(b) || taken == !!(a.low & b.low);
	if (!operation)
		return true;
	if (bits == 64 && have_one_base(left, right)) {
		a = (struct span){ left->low, left->high };
		b = (struct span){ right->low, right->high };
	}
	if (!taken)
		operation =
			is_equality ? BPF_JEQ + BPF_JNE - operation : BPF_JGT + BPF_JGE - operation;
	return narrow(operation, turned ? &b : &a, turned ? &a : &b) && learn(left, a, bits) &&
	       learn(right, b, bits);
}

struct value either(struct value one, struct value other)
{
	if (one.sort != other.sort) {
		if (!reaches_stack(&one) && !reaches_stack(&other))
			return ANYTHING;
		return anywhere_from(MIN(reaches_stack(&one) ? one.low : 0,
					 reaches_stack(&other) ? other.low : 0));
	}
	one.low = MIN(one.low, other.low);
	one.high = MAX(one.high, other.high);
	one.low32 = MIN(one.low32, other.low32);
	one.high32 = MAX(one.high32, other.high32);
	if (one.sort == MAP && one.id && other.id)
		one.id |= other.id;
	else
		one.id *= one.id == other.id;
	return one;
}

bool same_bounds(const struct value *one, const struct value *other)
{
	return one->sort == other->sort && one->low == other->low && one->high == other->high &&
	       one->low32 == other->low32 && one->high32 == other->high32;
}

struct value widened(struct value before, struct value after)
{
	struct value both = either(before, after);

	if (same_bounds(&both, &before))
		return both;
	return reaches_stack(&both) ? anywhere_from(-STACK_BYTES) : ANYTHING;
}
