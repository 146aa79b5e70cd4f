/*
 * A QEMU plugin that counts what runs inside each sample of kerndrift-bench.
 *
 *   -plugin kerndrift-plugin.so,symbols=FILE[,symbols=FILE]...,out=FILE[,cpus=N,node_data=HEX]
 *           [,megabytes=N,seed=N,l1i_kib=N,...][,answer=BITS]...[,addresses=on]
 *
 * With the guest's memory and a whole geometry (simulate/geometry.h) it simulates too.
 * It writes a line of JSON for each benchmark, under the name that the guest sends.
 * Without `out` it counts nothing, and only attends to the guest.
 */
#include <errno.h>
#include <string.h>

#include "../bench/measure/marker.h"
#include "addresses.h"
#include "answers.h"
#include "api.h"
#include "cpus.h"
#include "flow.h"
#include "memory.h"
#include "ram.h"
#include "registers.h"
#include "sharing.h"
#include "simulate/core.h"

EXPORTED int qemu_plugin_version = OLDEST_API;

static int api;
static uint64_t plugin_id;
static FILE *out;
static struct qemu_scoreboard *scoreboard;
/* Instructions that began since the last block did. */
static uint64_t own_counter, *started = &own_counter;

/* QEMU reads the version after loading us, and each of its releases accepts only some. */
__attribute__((constructor)) static void choose_version(void)
{
	if (qemu_plugin_scoreboard_new && qemu_plugin_version < 2)
		qemu_plugin_version = 2;
}

static struct decoded decode_insn(const struct qemu_insn *insn)
{
	uint8_t copy[16];
	const uint8_t *bytes = qemu_plugin_insn_data(insn, copy, sizeof(copy));

	return decode(api >= 3 ? copy : bytes, qemu_plugin_insn_size(insn));
}

/*
 * QEMU 10.0 scales a CPU's index into the scoreboard in place, which wrecks a constant if one
 * thread runs all CPUs. Entries of one byte need no scaling. The counters then overlap, but only
 * one is in use at a time: that of the index which the last block's callback was given.
 */
static uint64_t take_started(unsigned int next_index)
{
	static unsigned int index;
	char *counter = (char *)started + index;
	uint64_t count;

	memcpy(&count, counter, sizeof(count));
	memset(started, 0, MOST_CPUS - 1 + sizeof(count));
	index = next_index;
	return count;
}

static void enter_on_several_cpus(unsigned int index, const struct block *block)
{
	/* Of each CPU's last block. */
	static uint64_t begun[MOST_CPUS];
	unsigned int cpu = running_cpu();

	begun[current_cpu_number] = take_started(index);
	flow_executed += begun[current_cpu_number];
	if (cpu != current_cpu_number)
		flow_switch_cpu(cpu);
	if (flow_following)
		flow_enter(block, begun[cpu]);
}

static void on_block(unsigned int cpu, void *block)
{
	if (!flow_following)
		return;
	if (cpu_count > 1) {
		enter_on_several_cpus(cpu, block);
		return;
	}
	flow_enter(block, *started);
	*started = 0;
}

static void on_string(unsigned int cpu, void *block)
{
	const struct block *known = block;
	struct stretch done;

	on_block(cpu, block);
	if (!strings_advance(&known->instructions[0].is, &done))
		return;
	if (flow_following)
		flow_skip(&done);
	else
		core_warm(done.to_place, done.bytes);
}

static void share_access(uint32_t access, uint64_t address)
{
	const struct qemu_hwaddr *where = qemu_plugin_get_hwaddr(access, address);
	uint64_t physical;

	if (!where)
		return;
	physical = qemu_plugin_hwaddr_phys_addr(where);
	if (!qemu_plugin_hwaddr_is_io(where))
		flow_access(address, physical, 1U << qemu_plugin_mem_size_shift(access),
			    qemu_plugin_mem_is_store(access));
	else if (physical == SENDS_IPI && qemu_plugin_mem_is_store(access))
		flow_send_ipi();
}

/* Asking QEMU takes two calls, and it has few kinds of access. */
static inline struct kind {
	uint32_t access;
	uint16_t bytes, use;
} kind_of(uint32_t access)
{
	static struct kind kinds[251];
	struct kind *kind = &kinds[access % 251];

	if (kind->access != access)
		*kind = (struct kind){ access, 1U << qemu_plugin_mem_size_shift(access),
				       qemu_plugin_mem_is_store(access) ? USE_STORE : USE_LOAD };
	return *kind;
}

/* `in_string` is null unless a rep makes it. */
static void on_access(unsigned int cpu, uint32_t access, uint64_t address, void *in_string)
{
	if (!flow_following)
		return;
	if (simulating) {
		struct kind kind = kind_of(access);

		core_access(address, kind.bytes, in_string ? USE_STRING : kind.use);
	}
	if (cpu_count > 1)
		share_access(access, address);
}

static void on_phase(unsigned int cpu, void *block)
{
	const struct block *known = block;

	/* The block before this one may hold the end of the last sample. */
	if (cpu_count > 1)
		enter_on_several_cpus(cpu, block);
	else
		on_block(cpu, block);
	flow_phase(known->phase);
	on_block(cpu, block);
}

static void count_on_starting(struct qemu_insn *insn)
{
	if (scoreboard)
		qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(
			insn, QEMU_INLINE_ADD, (struct qemu_counter){ scoreboard, 0 }, 1);
	else
		qemu_plugin_register_vcpu_insn_exec_inline(insn, QEMU_INLINE_ADD, started, 1);
}

static void note_place(const struct qemu_insn *insn)
{
	uint64_t address = qemu_plugin_insn_vaddr(insn);
	uint8_t *place = qemu_plugin_insn_haddr(insn);

	if (place && !ram && address >= KERNEL_IMAGE && address < GENERATED_START)
		ram = place - (address - KERNEL_IMAGE);
	/* Until then only the harness has run, whose pages stay as they are. */
	if (place && ram)
		strings_spare((uint64_t)(place - ram));
}

/*
 * QEMU marks a CPU as halted a moment before it adds the CPU's last instructions to the clock. If
 * its main thread wakes in between, it moves the clock too far towards the next timer, and a run
 * no longer repeats. So bring the clock up to date first.
 */
static void before_halt(unsigned int cpu, void *unused)
{
	icount_update(current_cpu);
}

/* What the guest needs from its first instruction on, whether or not it is counted. */
static void attend(struct qemu_insn *insn, const struct decoded *is)
{
	if (answer_count)
		answers_watch(insn, is);
	if (is->effect == EFFECT_HALTS && icount_update)
		qemu_plugin_register_vcpu_insn_exec_cb(insn, before_halt, 0, NULL);
}

static void instrument(struct qemu_insn *insn, struct instruction *known)
{
	count_on_starting(insn);
	if (simulating)
		note_place(insn);
	if (simulating || cpu_count > 1)
		qemu_plugin_register_vcpu_mem_cb(insn, on_access, 0, QEMU_LOADS_AND_STORES,
						 known->is.action == ACTION_REP ? known : NULL);
	attend(insn, &known->is);
}

static bool can_skip(const struct decoded *is)
{
	return (is->effect == EFFECT_COPIES || is->effect == EFFECT_FILLS) && simulating &&
	       registers_are_writable();
}

static void on_translation(TRANSLATION_PARAMETERS)
{
	size_t count = qemu_plugin_tb_n_insns(tb);
	void (*callback)(unsigned int, void *);
	struct block *block;

	if (!count)
		return;
	/* Never freed: QEMU does not say when it drops one block. */
	block = hot_memory(sizeof(*block));
	block->instructions = must(calloc(count, sizeof(*block->instructions)));
	block->count = (uint32_t)count;
	for (size_t i = 0; i < count; i++) {
		const struct qemu_insn *insn = qemu_plugin_tb_get_insn(tb, i);

		block->instructions[i].address = qemu_plugin_insn_vaddr(insn);
		block->instructions[i].is = decode_insn(insn);
		block->end = block->instructions[i].address + qemu_plugin_insn_size(insn);
	}
	flow_prepare(block);
	for (size_t i = 0; i < count; i++)
		instrument(qemu_plugin_tb_get_insn(tb, i), &block->instructions[i]);
	callback = can_skip(&block->instructions[0].is) ? on_string : on_block;
	qemu_plugin_register_vcpu_tb_exec_cb(tb, block->phase ? on_phase : callback,
					     QEMU_READS_REGISTERS, block);
}

static void start_counting(RESET_PARAMETERS)
{
	if (qemu_plugin_scoreboard_new) {
		scoreboard = qemu_plugin_scoreboard_new(cpu_count > 1 ? 1 : sizeof(*started));
		started = qemu_plugin_scoreboard_find(scoreboard, 0);
	}
	symbols_index();
	qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, on_translation AND_DATA(NULL));
}

/* The boot runs uncounted, at full speed. A reset then makes QEMU translate everything anew. */
static void await_first_benchmark(TRANSLATION_PARAMETERS)
{
	static bool seen;
	size_t count = qemu_plugin_tb_n_insns(tb);
	/* A halt ends its block. */
	bool only_last = count && !answer_count && qemu_plugin_tb_vaddr(tb) >= KERNEL_START;

	if (seen)
		return;
	for (size_t i = only_last ? count - 1 : 0; !seen && i < count; i++) {
		struct decoded is = decode_insn(qemu_plugin_tb_get_insn(tb, i));

		attend(qemu_plugin_tb_get_insn(tb, i), &is);
		seen = out && is.action == ACTION_MARKER && is.operand == MARK_BENCHMARK;
	}
	if (seen)
		qemu_plugin_reset(plugin_id, start_counting AND_DATA(NULL));
}

EXPORTED int qemu_plugin_install(uint64_t id, const struct qemu_info *info, int argc, char **argv)
{
	plugin_id = id;
	api = info->current_api;
	/* QEMU has changed a function's meaning and still accepted the plugins that called it. */
	if (api > NEWEST_API) {
		fprintf(stderr, "kerndrift-plugin: plugin API %d is newer than this build\n", api);
		return 1;
	}
	if (!registers_are_readable()) {
		fputs("kerndrift-plugin: this build of QEMU lets no plugin read registers\n",
		      stderr);
		return 1;
	}
	for (int i = 0; i < argc; i++) {
		bool fine = false;

		errno = EINVAL;
		if (!strncmp(argv[i], "symbols=", 8))
			fine = symbols_read(argv[i] + 8);
		else if (!strncmp(argv[i], "out=", 4) && !out)
			fine = (out = fopen(argv[i] + 4, "we"));
		else if (!strncmp(argv[i], "cpus=", 5))
			fine = (cpu_count = (unsigned int)strtoul(argv[i] + 5, NULL, 10)) - 1 <
			       MOST_CPUS;
		else if (!strncmp(argv[i], "node_data=", 10))
			fine = (node_data = strtoull(argv[i] + 10, NULL, 16));
		else if (!strncmp(argv[i], "megabytes=", 10))
			fine = (ram_bytes = strtoull(argv[i] + 10, NULL, 10) << 20);
		else if (!strcmp(argv[i], "addresses=on"))
			fine = addresses_wanted = true;
		else if (!strncmp(argv[i], "answer=", 7))
			fine = answers_add(argv[i] + 7);
		else
			fine = core_set(argv[i]);
		if (!fine) {
			fprintf(stderr, "kerndrift-plugin: cannot use %s: %s\n", argv[i],
				strerror(errno));
			return 1;
		}
	}
	if (cpu_count > 1 && !qemu_plugin_read_memory_vaddr) {
		fputs("kerndrift-plugin: several CPUs need QEMU 9.2 or later\n", stderr);
		return 1;
	}
	if (answer_count && !registers_are_writable()) {
		fputs("kerndrift-plugin: this build of QEMU lets no plugin write registers, which this "
		      "CPU needs. Set KERNDRIFT_QEMU=debian\n",
		      stderr);
		return 1;
	}
	if (!core_begin()) {
		fputs("kerndrift-plugin: the geometry is incomplete or too large\n", stderr);
		return 1;
	}
	flow_begin(out);
	qemu_plugin_register_vcpu_tb_trans_cb(id, await_first_benchmark AND_DATA(NULL));
	return 0;
}
