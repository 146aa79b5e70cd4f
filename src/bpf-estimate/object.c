/*
 * libbpf names an object's programs and maps, but relocates instructions only on the way into a
 * kernel. So the relocations and the line numbers are read here.
 */
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "code.h"

#define REMEDY "Name an object that clang -target bpf has made."
enum { LARGEST = 256 << 20, WORD = sizeof(struct bpf_insn) };

struct section {
	const char *name;
	GElf_Shdr header;
	Elf_Data *data;
	size_t start, count; /* among all instructions */
};

static const char *file_name;
static Elf *elf;
static struct section *sections, *symbols;
static size_t section_count;
static struct code code;
static char complaint[200];

static _Noreturn void damaged(const char *what)
{
	refuse("%s is damaged: %s. " REMEDY, file_name, what);
}

static void *zeroed(size_t count, size_t size)
{
	void *memory = calloc(count + 1, size);

	if (!memory)
		refuse("there is not enough memory for %s. Name a smaller object.", file_name);
	return memory;
}

static int remember(enum libbpf_print_level level, const char *format, va_list arguments)
{
	if (level == LIBBPF_WARN && !*complaint) {
		vsnprintf(complaint, sizeof(complaint), format, arguments);
		complaint[strcspn(complaint, "\n")] = '\0';
	}
	return 0;
}

static void open_elf(void)
{
	int fd = open(file_name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct stat file;
	GElf_Ehdr header;

	if (fd < 0 || fstat(fd, &file))
		refuse("cannot read %s: %s. Check the path.", file_name, strerror(errno));
	if (!S_ISREG(file.st_mode) || file.st_size > LARGEST)
		refuse("%s is no file of up to %d MiB. " REMEDY, file_name, LARGEST >> 20);
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	if (!elf || elf_kind(elf) != ELF_K_ELF || !gelf_getehdr(elf, &header))
		refuse("%s is no ELF file, or is cut short. " REMEDY, file_name);
	if (header.e_machine != EM_BPF || header.e_type != ET_REL)
		refuse("%s is an ELF file, but no BPF object. " REMEDY, file_name);
	if (header.e_ident[EI_DATA] != ELFDATA2LSB)
		refuse("%s is for big-endian machines. Compile it with -target bpfel.", file_name);
	if (header.e_shoff > (size_t)file.st_size ||
	    header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr) > (size_t)file.st_size)
		refuse("%s is cut short. Copy or compile it again.", file_name);
}

static void read_sections(void)
{
	size_t names;

	if (elf_getshdrnum(elf, &section_count) || elf_getshdrstrndx(elf, &names))
		damaged("it has no sections");
	sections = zeroed(section_count, sizeof(*sections));
	for (size_t i = 0; i < section_count; i++) {
		struct section *one = &sections[i];
		Elf_Scn *found = elf_getscn(elf, i);

		if (!gelf_getshdr(found, &one->header))
			damaged("a section has no header");
		one->name = elf_strptr(elf, names, one->header.sh_name);
		one->data = elf_getdata(found, NULL);
		if (!one->name || (!one->data && one->header.sh_size))
			damaged("a section lies outside it");
		if (one->header.sh_type == SHT_SYMTAB && one->data)
			symbols = one;
		if (one->header.sh_type == SHT_PROGBITS && one->header.sh_flags & SHF_EXECINSTR) {
			one->start = code.op_count;
			one->count = one->data ? one->data->d_size / WORD : 0;
			code.op_count += one->count;
		}
	}
	if (!symbols || code.op_count > LARGEST / WORD)
		damaged("it has no symbols, or too many instructions");
	code.ops = zeroed(code.op_count, sizeof(*code.ops));
	for (struct section *one = sections; one < sections + section_count; one++)
		for (size_t i = 0; one->data && i < one->count; i++)
			memcpy(&code.ops[one->start + i].insn, (char *)one->data->d_buf + i * WORD,
			       WORD);
}

/* Returns its name, or NULL past the last symbol. */
static const char *symbol_at(size_t index, GElf_Sym *symbol)
{
	const char *name;

	if (!gelf_getsym(symbols->data, (int)index, symbol))
		return NULL;
	name = elf_strptr(elf, symbols->header.sh_link, symbol->st_name);
	return name ? name : "";
}

static const struct section *section_of(const GElf_Sym *symbol)
{
	return &sections[symbol->st_shndx < section_count ? symbol->st_shndx : 0];
}

static int by_start(const void *one, const void *other)
{
	size_t a = ((const struct function *)one)->start,
	       b = ((const struct function *)other)->start;

	return (a > b) - (a < b);
}

static void read_functions(void)
{
	const char *name;
	GElf_Sym symbol;

	code.functions = zeroed(symbols->data->d_size / sizeof(Elf64_Sym), sizeof(*code.functions));
	for (size_t i = 0; (name = symbol_at(i, &symbol)); i++) {
		const struct section *home = section_of(&symbol);
		size_t start = symbol.st_value / WORD, count = symbol.st_size / WORD;

		if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !home->count)
			continue;
		if (!count || start + count > home->count)
			damaged("a function lies outside its section");
		code.functions[code.function_count++] =
			(struct function){ name, home->start + start, count };
	}
	qsort(code.functions, code.function_count, sizeof(*code.functions), by_start);
}

static void link_function(struct op *op, size_t start)
{
	struct function wanted = { .start = start };
	const struct function *found =
		bsearch(&wanted, code.functions, code.function_count, sizeof(wanted), by_start);

	if (!found)
		damaged("a call leads to no function");
	op->link = LINK_FUNCTION;
	op->target = (unsigned int)(found - code.functions);
}

static unsigned int map_named(const char *name)
{
	for (unsigned int map = 0; map < code.map_count; map++)
		if (!strcmp(code.maps[map].name, name))
			return map;
	damaged("an instruction names no map");
}

static void relocate(struct op *op, const GElf_Sym *symbol, const char *name)
{
	const struct section *home = section_of(symbol);
	uint64_t place = symbol->st_value + (uint64_t)op->insn.imm;

	if (home == sections) {
		op->link = LINK_EXTERNAL;
		op->symbol = name;
	} else if (op->insn.code == (BPF_JMP | BPF_CALL)) {
		link_function(op, home->start + symbol->st_value / WORD + (size_t)op->insn.imm + 1);
	} else if (home->count) {
		link_function(op, home->start + place / WORD);
	} else if (!strcmp(home->name, ".maps")) {
		op->link = LINK_MAP;
		op->target = map_named(name);
	} else {
		op->link = LINK_DATA;
		op->target = symbol->st_shndx;
		op->offset = (int32_t)place;
	}
}

static void read_relocations(void)
{
	for (struct section *one = sections; one < sections + section_count; one++) {
		size_t patched = one->header.sh_info < section_count ? one->header.sh_info : 0;
		GElf_Rel entry;

		if (one->header.sh_type != SHT_REL || !sections[patched].count)
			continue;
		for (int i = 0; gelf_getrel(one->data, i, &entry); i++) {
			GElf_Sym symbol;
			const char *name = symbol_at(GELF_R_SYM(entry.r_info), &symbol);

			if (!name || entry.r_offset / WORD >= sections[patched].count)
				damaged("a relocation lies outside its section");
			relocate(&code.ops[sections[patched].start + entry.r_offset / WORD],
				 &symbol, name);
		}
	}
	for (size_t i = 0; i < code.op_count; i++) {
		struct op *op = &code.ops[i];

		if (op->insn.code == (BPF_JMP | BPF_CALL) && op->insn.src_reg == BPF_PSEUDO_CALL &&
		    !op->link)
			link_function(op, i + (size_t)op->insn.imm + 1);
	}
}

static const struct section *section_named(const char *name)
{
	for (size_t i = 1; name && i < section_count; i++)
		if (!strcmp(sections[i].name, name))
			return &sections[i];
	return NULL;
}

static uint32_t word_at(const Elf_Data *data, size_t offset)
{
	uint32_t word;

	if (offset + sizeof(word) > data->d_size)
		damaged("its BTF is cut short");
	memcpy(&word, (const char *)data->d_buf + offset, sizeof(word));
	return word;
}

static void take_line(const struct btf *btf, const Elf_Data *data, size_t record, struct op *op)
{
	struct line *line = zeroed(0, sizeof(*line));

	line->file = btf__name_by_offset(btf, word_at(data, record + 4));
	line->source = btf__name_by_offset(btf, word_at(data, record + 8));
	line->number = BPF_LINE_INFO_LINE_NUM(word_at(data, record + 12));
	op->line = line;
}

/* Both tables of .BTF.ext have a record size, and then for each section its name and records. */
static void read_table(const struct btf *btf, const Elf_Data *data, size_t field, bool lines)
{
	size_t header = word_at(data, 4), at, end, size;

	if (field + 8 > header || !word_at(data, field + 4))
		return;
	at = header + word_at(data, field);
	end = at + word_at(data, field + 4);
	size = word_at(data, at);
	for (at += 4; at < end;) {
		const struct section *home =
			section_named(btf__name_by_offset(btf, word_at(data, at)));
		uint32_t count = word_at(data, at + 4);

		for (at += 8; count--; at += size) {
			size_t index = word_at(data, at) / WORD;

			if (!home || index >= home->count || size < 16)
				damaged("its BTF names no instruction");
			if (lines)
				take_line(btf, data, at, &code.ops[home->start + index]);
			else
				code.ops[home->start + index].link = LINK_PATCHED;
		}
	}
}

static void read_btf(const struct btf *btf)
{
	enum { LINES = 16, CORE_RELOCATIONS = 24 };
	const struct section *extension = section_named(".BTF.ext");

	if (!extension || !extension->data || !extension->data->d_buf)
		return;
	/* Without it, constants that the loader replaces would pass for known. */
	if (!btf)
		damaged("its BTF cannot be read");
	read_table(btf, extension->data, LINES, true);
	read_table(btf, extension->data, CORE_RELOCATIONS, false);
	for (const struct function *one = code.functions;
	     one < code.functions + code.function_count; one++)
		for (struct op *op = code.ops + one->start + 1;
		     op < code.ops + one->start + one->count; op++)
			if (!op->line || !op->line->number)
				op->line = op[-1].line;
}

static void read_maps(const struct bpf_object *object)
{
	struct bpf_map *map;
	size_t count = 0;

	bpf_object__for_each_map(map, object)
		count++;
	code.maps = zeroed(count, sizeof(*code.maps));
	bpf_object__for_each_map(map, object)
		code.maps[code.map_count++] =
			(struct map){ bpf_map__name(map), bpf_map__type(map),
				      bpf_map__key_size(map), bpf_map__value_size(map),
				      bpf_map__max_entries(map) };
}

static void read_programs(const struct bpf_object *object)
{
	struct bpf_program *program;

	code.programs = zeroed(code.function_count, sizeof(*code.programs));
	bpf_object__for_each_program(program, object) {
		unsigned int i = 0;

		while (i < code.function_count &&
		       strcmp(code.functions[i].name, bpf_program__name(program)) != 0)
			i++;
		if (i == code.function_count || code.program_count == code.function_count)
			damaged("a program has no symbol");
		code.programs[code.program_count++] =
			(struct program){ bpf_program__section_name(program),
					  bpf_program__type(program), i };
	}
	if (!code.program_count)
		refuse("%s holds no BPF program. Give its function a section, as SEC(\"xdp\").",
		       file_name);
}

const struct code *read_object(const char *path)
{
	const struct bpf_object *object;

	file_name = path;
	open_elf();
	read_sections();
	libbpf_set_print(remember);
	object = bpf_object__open_file(path, NULL);
	if (!object)
		refuse("libbpf cannot open %s (%s). Compile it with clang -O2 -g -target bpf.",
		       path, *complaint ? complaint : strerror(errno));
	read_maps(object);
	read_functions();
	read_relocations();
	read_btf(bpf_object__btf(object));
	read_programs(object);
	return &code;
}
