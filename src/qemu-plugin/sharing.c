#include "sharing.h"

#include <inttypes.h>
#include <string.h>

#include "cpus.h"
#include "memory.h"
#include "x86.h"

#define BUCKETS 65536
/* A command can move any number of lines once. Further ones are known only by their functions. */
#define MOST_SITES 50000

static struct site *buckets[BUCKETS];
/* In the order of their first transfers. */
static struct site **sites;
static size_t site_count;

uint64_t node_data;
static uint64_t first_node;

/* Thunks and trampolines are no callers. */
static void unwind(const struct node *node, const struct symbol *frames[FRAMES])
{
	for (int i = 0; i < FRAMES; i++) {
		frames[i] = node ? node->symbol : root.symbol;
		do
			node = node ? node->parent : NULL;
		while (node && node->symbol->role >= ROLE_TRAMPOLINE);
	}
}

static struct site **link_to(const struct site *wanted)
{
	uint64_t hash = wanted->key.place / LINE_BYTES;
	struct site **link;

	for (int i = 0; i < 2 * FRAMES; i++)
		hash = hash * 31 + wanted->key.functions[i]->address / 16;
	link = &buckets[hash % BUCKETS];
	while (*link && memcmp(&(*link)->key, &wanted->key, sizeof(wanted->key)) != 0)
		link = &(*link)->next;
	return link;
}

struct site *sharing_site(const struct access *access, const struct node *writer)
{
	struct site wanted = { .key.place = access->address & -(uint64_t)LINE_BYTES }, **link;

	unwind(access->node, wanted.key.functions);
	unwind(writer, wanted.key.functions + FRAMES);
	if (!first_node)
		peek(node_data, &first_node, sizeof(first_node));
	if (access->address >= DIRECT_MAP && access->address < DIRECT_MAP_END)
		wanted.key.cache = slab_of(&wanted.key.place);
	else if (is_struct_page(access->address))
		wanted.key.place = STRUCT_PAGES;
	link = link_to(&wanted);
	if (!*link && site_count >= MOST_SITES) {
		wanted.key.place = 0;
		wanted.key.cache = NULL;
		link = link_to(&wanted);
	}
	if (!*link) {
		*link = memcpy(must(malloc(sizeof(wanted))), &wanted, sizeof(wanted));
		APPEND(sites, site_count, *link);
	}
	return *link;
}

void sharing_negate(void)
{
	for (size_t i = 0; i < site_count; i++) {
		sites[i]->transfers *= -1;
		sites[i]->true_transfers *= -1;
	}
}

void sharing_forget(void)
{
	if (site_count)
		memset((void *)buckets, 0, sizeof(buckets));
	while (site_count)
		free(sites[--site_count]);
	slabs_forget();
}

void sharing_write(FILE *out, size_t samples)
{
	fprintf(out, "\"first_node\":%" PRIu64 ",\"per_cpu_offsets\":[", first_node);
	for (unsigned int cpu = 0; cpu < cpu_count; cpu++)
		fprintf(out, "%s%" PRIu64, cpu ? "," : "", per_cpu_offsets[cpu]);
	fputs("],\"caches\":", out);
	slabs_write(out);
	fputs(",\"sites\":[", out);
	for (size_t i = 0, written = 0; samples && i < site_count; i++) {
		struct site *one = sites[i];

		/* Only after sharing_negate() can these be out of range. */
		if (one->transfers <= 0)
			continue;
		if (one->true_transfers < 0 || one->true_transfers > one->transfers)
			one->true_transfers = one->true_transfers < 0 ? 0 : one->transfers;
		fprintf(out, "%s[%" PRIu64 ",%d,[", written++ ? "," : "", one->key.place,
			one->key.cache ? one->key.cache->number : -1);
		for (int which = 0; which < 2 * FRAMES; which++)
			fprintf(out, "%s\"%s\"", which ? "," : "", one->key.functions[which]->name);
		fprintf(out, "],%.17g,%.17g,%" PRIu64 ",%" PRIu64 ",%" PRIu64 "]",
			one->transfers / (double)samples, one->true_transfers / (double)samples,
			one->written, one->used, one->both);
	}
	fputc(']', out);
}
