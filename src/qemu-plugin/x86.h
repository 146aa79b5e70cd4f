/* All that the plugin knows of x86-64: its instructions, and its kernel's addresses and names. */
#ifndef KERNDRIFT_X86_H
#define KERNDRIFT_X86_H

#include <stddef.h>
#include <stdint.h>

#include "events.h"
#include "registers.h"
#include "symbols.h"

#define KERNEL_START 0xffff800000000000UL
/* With nokaslr, the kernel's image lies this far above its physical address. */
#define KERNEL_IMAGE 0xffffffff80000000UL
/* Where modules would go. A guest has only BPF programs and the trampolines of probes there. */
#define GENERATED_START 0xffffffffa0000000UL

/* With nokaslr and four levels of page tables. See Documentation/arch/x86/x86_64/mm.rst. */
#define DIRECT_MAP 0xffff888000000000UL
#define DIRECT_MAP_END 0xffffc88000000000UL
#define STRUCT_PAGES 0xffffea0000000000UL
#define PAGE_BYTES 4096
#define LINE_BYTES 64
/* A write to this register of the local APIC sends an IPI. */
#define SENDS_IPI 0xfee00300

enum action {
	ACTION_NONE,
	ACTION_CALL,
	ACTION_RETURN,
	ACTION_IRET,
	ACTION_REP,
	ACTION_RDTSC,
	ACTION_MARKER,
	ACTION_PAUSE,
};

/* What it does that only the simulators and the guest's CPU and clock care about. */
enum effect {
	EFFECT_NONE,
	EFFECT_BRANCHES, /* on a condition, or to an address that it reads */
	EFFECT_LOADS_ROOT,
	EFFECT_INVALIDATES,
	EFFECT_SETS_PAGING,
	EFFECT_COPIES,
	EFFECT_FILLS,
	EFFECT_ASKS_CPUID,
	EFFECT_ASKS_MSR,
	EFFECT_HALTS,
};

struct decoded {
	enum action action;
	enum event event;
	/* A marker's value, the bytes that a rep moves at a time, or the register of an invlpg. */
	uint32_t operand;
	enum effect effect;
};

struct decoded decode(const uint8_t *bytes, size_t length);

#define GDB_READ_REGISTER x86_cpu_gdb_read_register
#define GDB_WRITE_REGISTER x86_cpu_gdb_write_register

/* By their places in QEMU's description for GDB. r8 to r15 have their own numbers. */
enum general_register {
	REGISTER_A,
	REGISTER_B,
	REGISTER_COUNT,
	REGISTER_D,
	REGISTER_SOURCE,
	REGISTER_DESTINATION,
	REGISTER_FRAME,
	REGISTER_STACK,
};

static inline uint64_t register_of(unsigned int place)
{
	static const char *const names[] = {
		"rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp",
		"r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"
	};

	return register_value(names[place], (int)place);
}

static inline uint64_t page_table_root(void)
{
	return register_value("cr3", 29);
}

static inline bool has_global_pages(void)
{
	return register_value("cr4", 30) >> 7 & 1;
}

/* Of the leaves of cpuid that name features. */
static inline bool has_subleaves(uint32_t leaf)
{
	return leaf == 7 || leaf == 0xd;
}

/* One of the first three, at the entry to a function. */
static inline uint64_t argument(unsigned int which)
{
	return register_of(REGISTER_DESTINATION - which);
}

/* What an ACTION_RDTSC has just read. Under icount, that ends its block. */
static inline uint64_t clock_reading(void)
{
	return register_of(REGISTER_D) << 32 | register_of(REGISTER_A);
}

/* What the running CPU adds to the address of a per-CPU variable. swapgs moves it about. */
static inline uint64_t per_cpu_offset(void)
{
	uint64_t base = register_value("gs_base", 25);

	return base >= KERNEL_START ? base : register_value("k_gs_base", 26);
}

/* Whether the CPU comes to this function for an IPI that the kernel sends in the course of work. */
bool receives_ipi(const char *name);
enum role role_of(const char *name);
/* Padding before a function, and labels that would cut the system call entry into pieces. */
bool is_label(const char *name);

#endif
