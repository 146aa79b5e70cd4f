#include "addresses.h"

#include <inttypes.h>

#include "memory.h"
#include "symbols.h"
#include "x86.h"

/* A kernel has a few million instructions, and an operation runs a small part of them. */
enum { BITS = 22, SLOTS = 1 << BITS };

bool addresses_wanted;

static struct slot {
	uint64_t address;
	double times;
} * slots;
static struct slot **used;
static size_t used_count;

void addresses_add(uint64_t address, double times)
{
	size_t place = address % SLOTS;

	if (!addresses_wanted || !times || address < KERNEL_START || used_count > SLOTS / 2)
		return;
	if (!slots)
		slots = must(calloc(SLOTS, sizeof(*slots)));
	while (slots[place].address && slots[place].address != address)
		place = (place + (address >> BITS | 1)) % SLOTS;
	if (!slots[place].address)
		APPEND(used, used_count, &slots[place]);
	slots[place].address = address;
	slots[place].times += times;
}

void addresses_scale(double factor)
{
	for (size_t i = 0; i < used_count; i++)
		used[i]->times *= factor;
}

void addresses_write(FILE *out, size_t samples)
{
	const char *comma = "";

	fputc('[', out);
	for (size_t i = 0; samples && i < used_count; i++)
		if (used[i]->times > 0) {
			fprintf(out, "%s[\"%" PRIx64 "\",\"%s\",%.9g]", comma, used[i]->address,
				symbol_at(used[i]->address)->name,
				used[i]->times / (double)samples);
			comma = ",";
		}
	fputc(']', out);
}
