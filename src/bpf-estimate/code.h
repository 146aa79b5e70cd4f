/* A BPF object as the analysis sees it: instructions with their relocations resolved. */
#ifndef KERNDRIFT_ESTIMATE_CODE_H
#define KERNDRIFT_ESTIMATE_CODE_H

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Newer than the headers of Debian 12. */
enum { MODE_SIGN_EXTEND = 0x80, JUMP_MAY_GOTO = 0xe0 };

enum link {
	LINK_NONE,
	LINK_MAP,      /* `target` is a map */
	LINK_DATA,     /* `target` tells sections of global data apart */
	LINK_FUNCTION, /* `target` is a function */
	LINK_EXTERNAL, /* `symbol` is the kernel's */
	LINK_PATCHED,  /* CO-RE sets its constant or offset when it is loaded */
};

struct line {
	const char *file, *source;
	unsigned int number;
};

struct op {
	struct bpf_insn insn;
	enum link link;
	unsigned int target;
	int64_t offset; /* into global data */
	const char *symbol;
	const struct line *line; /* NULL without debug information */
};

struct function {
	const char *name;
	size_t start, count;
};

struct map {
	const char *name;
	enum bpf_map_type type;
	uint32_t key_size, value_size, entries;
};

struct program {
	const char *section;
	enum bpf_prog_type type;
	unsigned int function;
};

struct code {
	struct op *ops;
	struct function *functions;
	struct map *maps;
	struct program *programs;
	size_t op_count, function_count, map_count, program_count;
};

/* Read an ELF file, or refuse() it. Nothing is ever released. */
const struct code *read_object(const char *path);

/* Print one line and exit with status 2. */
_Noreturn void refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
