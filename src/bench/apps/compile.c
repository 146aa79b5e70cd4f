/*
 * A build: one compiler process for each source file. tcc starts and ends in a few million
 * instructions, where gcc's cc1 would spend most of a counted boot in its own userspace.
 */
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../harness/external.h"

enum { HEADERS = 8, FUNCTIONS = 24, NAME_SIZE = 40 };

static void write_header(int number)
{
	char name[NAME_SIZE];

	snprintf(name, sizeof(name), "include/part%d.h", number);
	write_text(name,
		   "struct list%1$d { struct list%1$d *next; long value; };\n"
		   "static inline long sum%1$d(const struct list%1$d *at)\n"
		   "{ long sum = 0; for (; at; at = at->next) sum += at->value; return sum; }\n",
		   number);
}

static void write_source(long number)
{
	char name[NAME_SIZE];
	FILE *source;

	snprintf(name, sizeof(name), "unit%06ld.c", number);
	source = fopen(name, "wxe");
	if (!source)
		fail("cannot create %s: %s", name, strerror(errno));
	for (int i = 0; i < HEADERS; i++)
		fprintf(source, "#include <part%d.h>\n", i);
	for (int i = 0; i < FUNCTIONS; i++)
		fprintf(source,
			"long unit%1$06ld_%2$d(struct list%3$d *list, long limit)\n"
			"{ while (list && sum%3$d(list) > limit) list = list->next;\n"
			"  return list ? list->value * %2$d : -1; }\n",
			number, i, i % HEADERS);
	check(libc(fclose(source)), "writing a source file");
}

static const char *object_of(long number)
{
	static char name[NAME_SIZE];

	snprintf(name, sizeof(name), "unit%06ld.o", number);
	return name;
}

static void compile(long number)
{
	char source[NAME_SIZE];
	int how;

	snprintf(source, sizeof(source), "unit%06ld.c", number);
	how = run_program((char *[]){ "tcc", "-nostdinc", "-Iinclude", "-c", source, "-o",
				      (char *)object_of(number), NULL });
	if (how)
		fail("tcc ended with wait status %#x on %s", how, source);
}

static void check_and_remove(long number)
{
	int fd = (int)check(libc(open(object_of(number), O_RDONLY)), "opening what tcc wrote");
	Elf64_Ehdr header;

	expect(libc(read(fd, &header, sizeof(header))), sizeof(header), "reading what tcc wrote");
	if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_type != ET_REL)
		fail("tcc made no object file of unit %ld", number);
	close(fd);
	check(libc(unlink(object_of(number))), "unlink");
}

static void write_project(struct run *run)
{
	enter_scratch_folder();
	check(libc(mkdir("include", 0755)), "mkdir");
	for (int i = 0; i < HEADERS; i++)
		write_header(i);
	for (long i = 0; i < run->size; i++)
		write_source(i);
	/* The harness warms up no external benchmark that has a size. */
	compile(0);
	check_and_remove(0);
}

static void time_build(struct run *run)
{
	sample_start(run);
	for (long i = 0; i < run->size; i++)
		compile(i);
	run->stop = sample_stop(run);
	for (long i = 0; i < run->size; i++)
		check_and_remove(i);
}

BENCHMARK(.name = "compile", .set = "jobs", .revision = 2, .only_by_name = true,
	  .summary = "Compile generated C with tcc, a process for each file", .external = true,
	  .programs = "tcc:usr/bin/tcc", .size = 200, .count_size = 4, .size_unit = "files",
	  .memory_per_size = 8 * PAGE, .samples = 5, .count_samples = 4, .seconds = 120,
	  .setup = write_project, .sample = time_build);
