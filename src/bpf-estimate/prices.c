#include "prices.h"

#include <bpf/libbpf.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "helpers.h"
#include "value.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define NAME_OF(helper) #helper

static const char *const helpers[] = { __BPF_FUNC_MAPPER(NAME_OF) };
static const char *const kinds[KIND_COUNT] = { "entry",	 "call",   "alu",     "slow_alu",
					       "divide", "load",   "context", "kernel_load",
					       "store",	 "atomic", "jump",    "packet" };
static const char *const sources[] = {
	"", "r1", "r2", "r3", "r4", "r5", "key", "value", "key+value"
};

/* No buffer of a program's is larger. A bound beyond it is only that of the size's type. */
enum { LARGEST_SIZE = 1 << 29 };

const char *kind_name(enum kind kind)
{
	return kinds[kind];
}

const char *helper_name(int helper)
{
	return helper > 0 && helper < COUNT(helpers) ? helpers[helper] : NULL;
}

static int index_of(const char *name, const char *const *names, int count)
{
	while (count-- && strcmp(names[count], name) != 0)
		;
	return count;
}

/* A type that this build does not know matches no map. */
static int map_type_named(const char *name)
{
	int type = 0;

	while (libbpf_bpf_map_type_str(type) && strcmp(libbpf_bpf_map_type_str(type), name) != 0)
		type++;
	return *name ? type : -1;
}

static int by_helper(const void *one, const void *other)
{
	return ((const struct price *)one)->helper - ((const struct price *)other)->helper;
}

static void find_neighbours(struct price *row, const struct prices *prices)
{
	row->smaller = row->larger = -1;
	for (const struct price *other = prices->rows; other < prices->rows + prices->row_count;
	     other++) {
		if (other->helper != row->helper || other->map_type != row->map_type ||
		    other->size_from != row->size_from ||
		    other->per_iteration != row->per_iteration ||
		    strcmp(other->scene, row->scene) != 0)
			continue;
		if (other->size < row->size)
			row->smaller = MAX(row->smaller, other->size);
		if (other->size > row->size && (row->larger < 0 || other->size < row->larger))
			row->larger = other->size;
	}
}

static bool read_row(struct prices *prices, json_t *entry, bool with_contended)
{
	const char *name, *scene = "", *map_type = "", *from = "";
	int per_iteration = 0, contended = 0;
	struct price row;
	json_int_t size = 0;

	if (json_unpack(entry, "{s:s s:F s:F s?s s?s s?I s?s s?b s?b}", "name", &name, "best",
			&row.cost.best, "worst", &row.cost.worst, "case", &scene, "map_type",
			&map_type, "size", &size, "size_from", &from, "per_iteration",
			&per_iteration, "contended", &contended))
		return false;
	row.helper = index_of(name, helpers, COUNT(helpers));
	row.map_type = map_type_named(map_type);
	row.per_iteration = per_iteration;
	row.scene = scene;
	row.size = size;
	row.size_from = index_of(from, sources, COUNT(sources));
	if (!contended || with_contended)
		prices->rows[prices->row_count++] = row;
	return row.size_from >= 0 && size >= 0;
}

bool read_prices(struct prices *prices, json_t *source, bool contended)
{
	json_t *rows = json_object_get(source, "helpers"), *entry;
	size_t index;

	*prices =
		(struct prices){ .rows = calloc(json_array_size(rows) + 1, sizeof(struct price)) };
	if (!prices->rows || !json_is_array(rows))
		return false;
	for (int i = 0; i < KIND_COUNT; i++)
		prices->has[i] =
			!json_unpack(source, "{s:{s:{s:F s:F}}}", "instructions", kinds[i], "best",
				     &prices->kinds[i].best, "worst", &prices->kinds[i].worst);
	json_array_foreach(rows, index, entry)
		if (!read_row(prices, entry, contended))
			return false;
	qsort(prices->rows, prices->row_count, sizeof(struct price), by_helper);
	for (size_t i = 0; i < prices->row_count; i++)
		find_neighbours(&prices->rows[i], prices);
	return true;
}

static struct value size_of(const struct price *row, const struct map *map,
			    const struct value *registers)
{
	if (row->size_from < SIZE_KEY)
		return zero_extended(registers[row->size_from], 32);
	if (!map)
		return ANYTHING;
	return EXACTLY((int64_t)map->key_size * (row->size_from != SIZE_VALUE) +
		       (int64_t)map->value_size * (row->size_from != SIZE_KEY));
}

/* A size between two measured ones costs at most as the larger does, and at least as the smaller.
 */
static bool include(struct cost *cost, const struct price *row, struct value size)
{
	double beyond =
		row->larger < 0 ? fmax(1, (double)size.high / fmax(1, (double)row->size)) : 1;

	if (row->larger < 0 || size.low < row->larger)
		cost->best = fmin(cost->best, row->cost.best);
	if (size.high >= LARGEST_SIZE)
		return false;
	if (size.high > row->smaller)
		cost->worst = fmax(cost->worst, row->cost.worst * beyond);
	return true;
}

static const char *price_for_map(const struct price *rows, const struct price *end,
				 bool per_iteration, const struct map *map,
				 const struct value *registers, struct cost *cost)
{
	static char text[160];
	const char *problem = NULL;
	bool any = false, by_type = false, own_type = false;

	for (const struct price *row = rows; row < end; row++) {
		bool fits = row->map_type < 0 || (map && row->map_type == (int)map->type);

		if (row->per_iteration != per_iteration)
			continue;
		any = true;
		by_type |= row->map_type >= 0;
		own_type |= row->map_type >= 0 && fits;
		if (fits &&
		    !include(cost, row, row->size_from ? size_of(row, map, registers) : EXACTLY(0)))
			problem = "is given a size with no known bound";
	}
	if (any && (own_type || !by_type))
		return problem;
	cost->best = 0;
	if (!any)
		return "has not been measured";
	if (!map)
		return "works on a map that is not known before it runs";
	snprintf(text, sizeof(text), "has not been measured on a map of type %s",
		 libbpf_bpf_map_type_str(map->type) ? libbpf_bpf_map_type_str(map->type)
						    : "unknown");
	return text;
}

const char *price_call(const struct prices *prices, const struct code *code, int helper,
		       bool per_iteration, const struct value *registers, struct cost *cost)
{
	const struct price *rows = prices->rows, *last = rows + prices->row_count, *end;
	const char *problem = NULL;
	int argument = signature_of(helper).map;

	while (rows < last && rows->helper < helper)
		rows++;
	for (end = rows; end < last && end->helper == helper;)
		end++;
	*cost = (struct cost){ INFINITY, 0 };
	if (!argument || registers[argument].sort != MAP)
		return price_for_map(rows, end, per_iteration, NULL, registers, cost);
	for (int64_t i = registers[argument].low; i <= registers[argument].high; i++) {
		const char *own = may_be_map(&registers[argument], i)
					  ? price_for_map(rows, end, per_iteration, &code->maps[i],
							  registers, cost)
					  : NULL;

		problem = own ? own : problem;
	}
	return problem;
}
