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
struct qemu_hwaddr;

struct qemu_info {
	const char *target_name;
	int oldest_api, current_api;
};

struct qemu_counter {
	struct qemu_scoreboard *scoreboard;
	size_t offset;
};

struct qemu_register {
	void *handle;
	const char *name;
};

/* GLib's GArray and GByteArray. QEMU has loaded that library already. */
struct glib_array {
	char *data;
	unsigned int length;
};

struct glib_array *g_byte_array_new(void);
unsigned int g_array_get_element_size(struct glib_array *);

enum { QEMU_READS_REGISTERS = 1, QEMU_INLINE_ADD = 0, QEMU_LOADS_AND_STORES = 3 };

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
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_insn *,
					    void (*)(unsigned int cpu, void *data), int flags,
					    void *data);
size_t qemu_plugin_tb_n_insns(const struct qemu_tb *);
uint64_t qemu_plugin_tb_vaddr(const struct qemu_tb *);
struct qemu_insn *qemu_plugin_tb_get_insn(const struct qemu_tb *, size_t index);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_insn *);
/* Where QEMU keeps it, or null if that is no RAM. */
uint8_t *qemu_plugin_insn_haddr(const struct qemu_insn *);
size_t qemu_plugin_insn_size(const struct qemu_insn *);
/* Up to API 2 it returns the bytes and ignores the rest. From API 3 it copies them to `to`. */
const uint8_t *qemu_plugin_insn_data(const struct qemu_insn *, void *to, size_t room);

void qemu_plugin_register_vcpu_mem_cb(struct qemu_insn *,
				      void (*)(unsigned int cpu, uint32_t access, uint64_t address,
					       void *data),
				      int flags, int which, void *data);
unsigned int qemu_plugin_mem_size_shift(uint32_t access);
bool qemu_plugin_mem_is_store(uint32_t access);
struct qemu_hwaddr *qemu_plugin_get_hwaddr(uint32_t access, uint64_t address);
bool qemu_plugin_hwaddr_is_io(const struct qemu_hwaddr *);
uint64_t qemu_plugin_hwaddr_phys_addr(const struct qemu_hwaddr *);

/* API 1 */
WEAK void qemu_plugin_register_vcpu_insn_exec_inline(struct qemu_insn *, int operation, void *at,
						     uint64_t operand);
/*
 * It has no way to read a register. A QEMU with modules, as distributions build it, exports its
 * own functions for that, and those releases no longer change.
 */
WEAK void *qemu_get_cpu(int index);
WEAK int x86_cpu_gdb_read_register(void *cpu, struct glib_array *to, int place);
/* No API before 5 writes one. Such a QEMU exports these too, up to 11.1 at least. */
WEAK int x86_cpu_gdb_write_register(void *cpu, const void *from, int place);
WEAK void icount_update(void *cpu);
extern WEAK __thread void *current_cpu;
/* API 2 and later */
WEAK struct glib_array *qemu_plugin_get_registers(void);
WEAK void qemu_plugin_read_register(void *handle, struct glib_array *to);
WEAK struct qemu_scoreboard *qemu_plugin_scoreboard_new(size_t bytes_per_cpu);
WEAK void *qemu_plugin_scoreboard_find(struct qemu_scoreboard *, unsigned int cpu);
WEAK void qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(struct qemu_insn *, int operation,
							      struct qemu_counter,
							      uint64_t operand);
/* API 4 and later */
WEAK bool qemu_plugin_read_memory_vaddr(uint64_t address, struct glib_array *to, size_t bytes);

#endif
