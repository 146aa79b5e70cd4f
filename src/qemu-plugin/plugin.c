/*
 * A QEMU plugin that counts what runs inside each sample of kerndrift-bench, on one CPU.
 *
 *   -plugin kerndrift-plugin.so,symbols=FILE[,symbols=FILE]...,out=FILE
 *
 * It writes a line of JSON for each benchmark, under the name that the guest sends.
 */
#include <errno.h>
#include <string.h>

#include "../bench/measure/marker.h"
#include "api.h"
#include "flow.h"
#include "memory.h"
#include "registers.h"

EXPORTED int qemu_plugin_version = OLDEST_API;

static int api;
static uint64_t plugin_id;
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

static void on_block(unsigned int cpu, void *block)
{
	if (!flow_following)
		return;
	flow_enter(block, *started);
	*started = 0;
}

static void on_phase(unsigned int cpu, void *block)
{
	const struct block *known = block;

	/* The block before this one may hold the end of the last sample. */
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

static void on_translation(TRANSLATION_PARAMETERS)
{
	size_t count = qemu_plugin_tb_n_insns(tb);
	struct block *block;

	if (!count)
		return;
	/* Never freed: QEMU does not say when it drops one block. */
	block = must(calloc(1, sizeof(*block) + count * sizeof(block->instructions[0])));
	block->count = count;
	for (size_t i = 0; i < count; i++) {
		const struct qemu_insn *insn = qemu_plugin_tb_get_insn(tb, i);

		block->instructions[i].address = qemu_plugin_insn_vaddr(insn);
		block->instructions[i].is = decode_insn(insn);
		block->end = block->instructions[i].address + qemu_plugin_insn_size(insn);
	}
	flow_prepare(block);
	for (size_t i = 0; i < count; i++)
		count_on_starting(qemu_plugin_tb_get_insn(tb, i));
	qemu_plugin_register_vcpu_tb_exec_cb(tb, block->phase ? on_phase : on_block,
					     QEMU_READS_REGISTERS, block);
}

static void start_counting(RESET_PARAMETERS)
{
	if (qemu_plugin_scoreboard_new) {
		scoreboard = qemu_plugin_scoreboard_new(sizeof(*started));
		started = qemu_plugin_scoreboard_find(scoreboard, 0);
	}
	symbols_index();
	qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, on_translation AND_DATA(NULL));
}

/* The boot runs uncounted, at full speed. A reset then makes QEMU translate everything anew. */
static void await_first_benchmark(TRANSLATION_PARAMETERS)
{
	static bool seen;

	if (seen || qemu_plugin_tb_vaddr(tb) >= KERNEL_START)
		return;
	for (size_t i = 0; !seen && i < qemu_plugin_tb_n_insns(tb); i++) {
		struct decoded is = decode_insn(qemu_plugin_tb_get_insn(tb, i));

		seen = is.action == ACTION_MARKER && is.operand == MARK_BENCHMARK;
	}
	if (seen)
		qemu_plugin_reset(plugin_id, start_counting AND_DATA(NULL));
}

EXPORTED int qemu_plugin_install(uint64_t id, const struct qemu_info *info, int argc, char **argv)
{
	FILE *out = NULL;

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
		if (!fine) {
			fprintf(stderr, "kerndrift-plugin: cannot use %s: %s\n", argv[i],
				strerror(errno));
			return 1;
		}
	}
	flow_begin(out ? out : stdout);
	qemu_plugin_register_vcpu_tb_trans_cb(id, await_first_benchmark AND_DATA(NULL));
	return 0;
}
