/*
 * kerndrift-estimate OBJECT: the runtime of its programs, for each of the prices on standard input.
 * `kerndrift bpf estimate` is the way to use it.
 */
#include <bpf/libbpf.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis.h"

enum { USUAL_STEPS = 1000 };

static int whole_path;

void refuse(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	exit(2);
}

static json_t *describe_unknowns(const struct analysis *analysis)
{
	json_t *all = json_array();

	for (const struct unknown *one = analysis->unknowns; one; one = one->next) {
		json_t *entry = describe_place(analysis->code, one->op);

		json_object_set_new(entry, "reason", foreign_text(one->reason));
		json_array_append_new(all, entry);
	}
	return all;
}

static json_t *describe_program(const char *path, const struct code *code,
				const struct prices *prices, const struct program *program)
{
	struct analysis analysis = { code, prices, program->type, .patience = USUAL_PATIENCE };
	struct summary *found = estimate(&analysis, program->function);
	json_t *described;

	if (!found)
		refuse("cannot estimate %s: %s. Name an object that the verifier accepts.", path,
		       analysis.problem);
	described = json_pack("{s:o s:o s:o s:f s:o s:f s:o}", "name",
			      foreign_text(code->functions[program->function].name), "section",
			      foreign_text(program->section), "type",
			      foreign_text(libbpf_bpf_prog_type_str(program->type)), "best",
			      found->cost.best, "worst",
			      analysis.unknowns ? json_null() : json_real(found->cost.worst),
			      "known", found->cost.worst, "unknowns", describe_unknowns(&analysis));
	json_object_update_new(
		described, describe_path(&analysis, found, whole_path ? SIZE_MAX : USUAL_STEPS));
	release_analysis(&analysis);
	return described;
}

int main(int argc, char **argv)
{
	json_t *request, *kernels, *source, *answers = json_array();
	const struct code *code;
	int contended;
	size_t index;

	if (argc != 2)
		refuse("kerndrift-estimate is a part of kerndrift. Run kerndrift bpf estimate.");
	code = read_object(argv[1]);
	request = json_loadf(stdin, 0, NULL);
	if (json_unpack(request, "{s:o s:b s?b}", "prices", &kernels, "contended", &contended,
			"whole_path", &whole_path))
		refuse("standard input holds no prices. Run kerndrift bpf estimate.");
	json_array_foreach(kernels, index, source) {
		json_t *programs = json_array();
		struct prices prices;

		if (!read_prices(&prices, source, contended))
			refuse("the prices are damaged. Measure them again with kerndrift bpf helpers.");
		for (size_t i = 0; i < code->program_count; i++)
			json_array_append_new(programs, describe_program(argv[1], code, &prices,
									 &code->programs[i]));
		json_array_append_new(answers, programs);
		free(prices.rows);
	}
	return json_dumpf(answers, stdout, JSON_COMPACT | JSON_REAL_PRECISION(15)) ||
	       fflush(stdout);
}
