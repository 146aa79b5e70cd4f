/*
 * The part of QEMU's plugin interface that is used here, as distributions ship no header for it.
 * It follows qemu-plugin.h of QEMU 7.2 (API 1), 10.0 (API 4) and 11.1 (API 7).
 *
 * One build serves APIs 1 to 6: what only some of them have is weak, and null where it is absent.
 * API 7 changed the callbacks under the same names. A plugin must state its version before QEMU
 * states its own, so that one has a build of its own, with NEWEST_API set to 7.
 */
#ifndef KERNDRIFT_QEMU_API_H
#define KERNDRIFT_QEMU_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
#define WEAK __attribute__((weak))

struct qemu_tb;
struct qemu_insn;
struct qemu_scoreboard;

struct qemu_info {
	const char *target_name;
	int oldest_api, current_api;
};

struct qemu_counter {
	struct qemu_scoreboard *scoreboard;
	size_t offset;
};

enum { QEMU_NO_REGISTERS = 0, QEMU_INLINE_ADD = 0, QEMU_READS_AND_WRITES = 3 };

#ifndef NEWEST_API
#define NEWEST_API 6
#endif

/* The parameters of two callbacks, and the argument that follows one where it is registered. */
#if NEWEST_API >= 7
#define OLDEST_API 7
#define RESET_PARAMETERS void *data
#define TRANSLATION_PARAMETERS struct qemu_tb *tb, void *data
#define AND_DATA(data) , data
#else
#define OLDEST_API 1
#define RESET_PARAMETERS uint64_t id
#define TRANSLATION_PARAMETERS uint64_t id, struct qemu_tb *tb
#define AND_DATA(data)
#endif

void qemu_plugin_reset(uint64_t id, void (*done)(RESET_PARAMETERS) AND_DATA(void *data));
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id,
					   void (*)(TRANSLATION_PARAMETERS) AND_DATA(void *data));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_tb *, void (*)(unsigned int cpu, void *data),
					  int flags, void *data);
void qemu_plugin_register_vcpu_mem_cb(struct qemu_insn *,
				      void (*)(unsigned int cpu, uint32_t info, uint64_t address,
					       void *data),
				      int flags, int accesses, void *data);
size_t qemu_plugin_tb_n_insns(const struct qemu_tb *);
uint64_t qemu_plugin_tb_vaddr(const struct qemu_tb *);
struct qemu_insn *qemu_plugin_tb_get_insn(const struct qemu_tb *, size_t index);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_insn *);
size_t qemu_plugin_insn_size(const struct qemu_insn *);
/* Up to API 2 it returns the bytes and ignores the rest. From API 3 it copies them to `to`. */
const uint8_t *qemu_plugin_insn_data(const struct qemu_insn *, void *to, size_t room);

/* API 1 */
WEAK void qemu_plugin_register_vcpu_insn_exec_inline(struct qemu_insn *, int operation, void *at,
						     uint64_t operand);
/* API 2 and later */
WEAK struct qemu_scoreboard *qemu_plugin_scoreboard_new(size_t bytes_per_cpu);
WEAK void *qemu_plugin_scoreboard_find(struct qemu_scoreboard *, unsigned int cpu);
WEAK void qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(struct qemu_insn *, int operation,
							      struct qemu_counter,
							      uint64_t operand);

#endif
