#include "job.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "registry.h"

void die(const char *format, ...)
{
	va_list arguments;

	fputs("kerndrift-bench: ", stderr);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	exit(EXIT_USAGE);
}

void job_add(struct job *job, struct task task)
{
	char *end;

	if (!task.name)
		task.name = or_empty(task.benchmark->name);
	if (task.benchmark->form && !task.workers)
		task.workers = USUAL_WORKERS;
	end = task.label + sprintf(task.label, "%.48s", task.name);
	if (task.swept)
		end += sprintf(end, "=%ld", task.size % 1000000000);
	if (task.workers)
		sprintf(end, "@%u", task.workers % 10000);
	for (size_t i = 0; i < job->task_count; i++)
		if (!strcmp(job->tasks[i].label, task.label))
			return;
	job->tasks = reallocarray(job->tasks, job->task_count + 1, sizeof(*job->tasks));
	if (!job->tasks)
		die("out of memory");
	if (!task.size && job->clock == CLOCK_KIND_ICOUNT)
		task.size = task.benchmark->count_size;
	if (!task.size)
		task.size = task.benchmark->size;
	job->tasks[job->task_count++] = task;
}

void job_set_clock(struct job *job, const char *name)
{
	for (enum clock_kind kind = CLOCK_KIND_COUNTER; kind <= CLOCK_KIND_ICOUNT; kind++)
		if (!strcmp(name, clock_name(kind))) {
			job->clock = kind;
			return;
		}
	if (strcmp(name, "auto") != 0)
		die("unknown clock '%s'. Use auto, " COUNTER_NAME " or clock_gettime.", name);
}

/* Returns where the next string goes, or NULL if these do not fit. */
static char *pack(char *at, const char *end, const json_t *strings)
{
	const json_t *entry;
	size_t index;

	json_array_foreach(strings, index, entry) {
		if (!at || !json_is_string(entry) || at + json_string_length(entry) >= end)
			return NULL;
		at = stpcpy(at, json_string_value(entry)) + 1;
	}
	return at;
}

static const struct program *read_program(json_t *entry, const char *name)
{
	static const char *const kinds[] = { [PROGRAM_MARKED] = "marked",
					     [PROGRAM_STRESSOR] = "stressor",
					     [PROGRAM_COMPILED] = "compiled" };
	struct program *program = calloc(1, sizeof(*program));
	json_t *run = NULL, *env = NULL;
	const char *folder = "", *kind = "", *end;
	int carried = 0, figures = 0;

	if (!program)
		die("out of memory");
	end = program->strings + sizeof(program->strings);
	if (json_unpack(entry, "{s:s s?o s?o s?b s?s s?b}", "folder", &folder, "run", &run, "env",
			&env, "carried", &carried, "kind", &kind, "figures", &figures) ||
	    strlen(folder) >= sizeof(program->folder) ||
	    !pack(pack(program->strings, end, run), end, env))
		die("the command of %s is too long. Put it in a script.", name);
	snprintf(program->folder, sizeof(program->folder), "%s", folder);
	program->carried = carried;
	program->arguments = (unsigned int)json_array_size(run);
	program->variables = (unsigned int)json_array_size(env);
	program->prints_figures = figures;
	program->kind = program->arguments ? PROGRAM_COMMAND : PROGRAM_OF_BENCHMARK;
	for (enum program_kind one = PROGRAM_MARKED; one <= PROGRAM_COMPILED; one++)
		if (!strcmp(kind, kinds[one]))
			program->kind = one;
	return program;
}

/* What the harness needs of a benchmark that is declared in another binary. */
static const struct benchmark *read_declaration(json_t *entry)
{
	struct benchmark *made = calloc(1, sizeof(*made));
	json_int_t size, count_size, memory;
	int form, two_cpus, frees_pages;

	if (!made || json_unpack(entry, "{s:s s:i s:I s:I s:I s:i s:i s:i s:i s:i s:b s:b}", "name",
				 &made->name, "revision", &made->revision, "size", &size,
				 "count_size", &count_size, "memory_per_size", &memory, "samples",
				 &made->samples, "count_samples", &made->count_samples, "seconds",
				 &made->seconds, "shortest_ns", &made->shortest_ns, "form", &form,
				 "two_cpus", &two_cpus, "frees_pages", &frees_pages))
		die("cannot read a declaration in the job. Jobs are written by kerndrift.");
	made->size = size;
	made->count_size = count_size;
	made->memory_per_size = memory;
	made->form = (enum workers_form)form;
	made->two_cpus = two_cpus;
	made->frees_pages = frees_pages;
	return made;
}

static struct task read_task(json_t *entry, const char *path)
{
	struct task task = { .name = "" };
	json_t *program = NULL, *declared = NULL;
	json_int_t size = 0;
	int samples = 0, workers = 0, swept = 0;
	bool fine = !json_unpack(entry, "{s:s s?I s?i s?o s?i s?b s?o s?i s?s}", "name", &task.name,
				 "size", &size, "samples", &samples, "program", &program, "workers",
				 &workers, "swept", &swept, "declared", &declared, "revision",
				 &task.revision, "skipped", &task.skipped);

	task.program = program ? read_program(program, task.name) : NULL;
	task.benchmark =
		declared ? read_declaration(declared) : benchmark_for(task.program, task.name);
	if (!fine || !task.benchmark || size < 0 || samples < 0 || workers < 0 ||
	    workers > MOST_WORKERS)
		die("job %s has a bad entry for benchmark '%s'. See --list.", path, task.name);
	task.size = size;
	task.swept = swept;
	task.samples = (unsigned int)samples;
	task.workers = (unsigned int)workers;
	return task;
}

void job_read_file(struct job *job, const char *path)
{
	/* Never released: the job points into it. */
	static json_t *root;
	json_t *tasks = NULL, *entry;
	int format = 0, k = (int)job->k, cpu = (int)job->cpu, raw = job->raw,
	    counters = job->counters;
	int slices = (int)job->slices;
	const char *clock = "auto";
	json_error_t error;
	size_t index;

	root = strcmp(path, "-") ? json_load_file(path, 0, &error) : json_loadf(stdin, 0, &error);
	if (!root ||
	    json_unpack_ex(root, &error, JSON_STRICT,
			   "{s:i s:o s?i s?F s?F s?i s?s s?s s?s s?b s?b s?o s?o s?i s?i s?o s?o}",
			   "format", &format, "benchmarks", &tasks, "k", &k, "tolerance",
			   &job->tolerance, "timeout", &job->timeout, "cpu", &cpu, "clock", &clock,
			   "dir", &job->dir, "binary_sha256", &job->binary_sha256, "raw", &raw,
			   "counters", &counters, "knobs", &job->knobs, "log", &job->phrases,
			   "slices", &slices, "turnstile", &job->turnstile, "attach", &job->attach,
			   "trace", &job->trace))
		die("cannot read job %s: %s. Jobs are written by kerndrift.", path, error.text);
	if (format != FORMAT || k < 1 || slices < 1)
		die("job %s is not a valid job of format %d. Use the kerndrift that built this binary.",
		    path, FORMAT);
	job->k = k;
	job->slices = slices;
	job->cpu = cpu;
	job->raw = raw;
	job->counters = counters;
	job->output = OUTPUT_FRAMES;
	job_set_clock(job, clock);

	json_array_foreach(tasks, index, entry)
		job_add(job, read_task(entry, path));
}
