/* kerndrift-bench: times core operations of the kernel it runs on. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bpf/attach/attachment.h"
#include "harness/registry.h"
#include "harness/result.h"
#include "harness/slices.h"
#include "harness/table.h"
#include "harness/tracing.h"
#include "harness/turnstile.h"
#include "system/environment.h"

static void flush_output(void)
{
	if (fflush(stdout) || ferror(stdout)) {
		fprintf(stderr,
			"kerndrift-bench: cannot write the results: %s. Send them elsewhere.\n",
			strerror(errno));
		exit(EXIT_SOME_FAILED);
	}
}

static void print_json(const json_t *value, size_t layout)
{
	/* A trace's threads write frames too. */
	flockfile(stdout);
	json_dumpf(value, stdout, layout | JSON_REAL_PRECISION(15));
	putchar('\n');
	flush_output();
	funlockfile(stdout);
}

/* A frame is one line of JSON, so that whatever came before a crash can still be read. */
static void print_frame(const struct job *job, const char *kind, json_t *body)
{
	json_t *frame = json_pack("{s:o}", kind, body);

	if (job->output == OUTPUT_FRAMES)
		print_json(frame, JSON_COMPACT);
	json_decref(frame);
}

static void print_end(const struct job *job, json_t *detached)
{
	json_t *frame = json_pack("{s:b s:o*}", "end", true, "detached", detached);

	if (job->output == OUTPUT_FRAMES)
		print_json(frame, JSON_COMPACT);
	json_decref(frame);
}

static void list(const struct job *job)
{
	json_t *all = json_array();
	json_t *document = json_pack("{s:i s:o s:o s:o}", "format", FORMAT, "benchmarks", all,
				     "command", describe_benchmark(&command_benchmark), "stressor",
				     describe_benchmark(&stressor_benchmark));

	for (size_t i = 0; i < job->task_count; i++) {
		json_array_append_new(all, describe_benchmark(job->tasks[i].benchmark));
		if (job->output == OUTPUT_TABLE)
			print_declaration(json_array_get(all, i));
	}
	if (job->output != OUTPUT_TABLE)
		print_json(document, JSON_INDENT(1));
	json_decref(document);
}

/*
 * Long before its result, say which benchmark runs, so that a crash of the kernel can be put down
 * to it. The line ends in a carriage return, as it is no frame that the driver counts.
 */
static void announce(const struct job *job, const struct task *task)
{
	if (job->output == OUTPUT_FRAMES && job->slices > 1)
		printf("{\"begins\":\"%s\"}\r", task->label);
	flush_output();
}

/* Run the task's slice of this pass, if it has one. Those with fewer slices join in late. */
static struct measurement *advance(const struct harness *harness, const struct task *task,
				   struct measurement *so_far, long passes_left)
{
	if (passes_left > slices_of(harness->job, task) || (so_far && so_far->status != STATUS_OK))
		return so_far;
	take_turn(harness->job->turnstile);
	announce(harness->job, task);
	return run_slice(harness, task, so_far);
}

static int run(const struct job *job)
{
	struct harness harness = harness_prepare(job);
	json_t *results = json_array();
	json_t *document =
		json_pack("{s:i s:o s:o s:{s:I s:f}}", "format", FORMAT, "environment",
			  describe_environment(&harness), "clock", describe_clock(&harness.clock),
			  "kbest", "k", (json_int_t)job->k, "tolerance", job->tolerance);
	struct measurement **so_far =
		(struct measurement **)calloc(job->task_count + 1, sizeof(void *));
	int exit_status = 0;

	if (!so_far)
		die("out of memory");
	print_frame(job, "start", json_incref(document));
	if (job->output == OUTPUT_TABLE)
		print_heading(document);
	for (long left = job->slices; left > 1; left--)
		for (size_t i = 0; i < job->task_count; i++)
			so_far[i] = advance(&harness, &job->tasks[i], so_far[i], left);
	for (size_t i = 0; i < job->task_count; i++) {
		struct measurement *finished = advance(&harness, &job->tasks[i], so_far[i], 1);
		json_t *result;

		if (finished->status != STATUS_OK && finished->status != STATUS_SKIPPED)
			exit_status = EXIT_SOME_FAILED;
		result = describe_result(&harness, &job->tasks[i], finished);
		free(finished);
		json_array_append_new(results, result);
		print_frame(job, "result", json_incref(result));
		if (job->output == OUTPUT_TABLE)
			print_result(result, job->tasks[i].label);
	}
	free((void *)so_far);
	tracing_end();
	print_end(job, attachment_end());
	json_object_set_new(document, "benchmarks", results);
	if (job->output == OUTPUT_JSON)
		print_json(document, JSON_INDENT(1));
	flush_output();
	json_decref(document);
	return exit_status;
}

int main(int argc, char **argv)
{
	static struct job job;

	if (argc == 2 && !strcmp(argv[1], CHILD_FLAG))
		child_main();
	/* A file size limit then fails a call with EFBIG, which names the cause. */
	signal(SIGXFSZ, SIG_IGN);
	/* Otherwise jansson asks for entropy, which a guest that has just booted may wait for. */
	json_object_seed(1);
	job = job_from_arguments(argc, argv);
	for (size_t i = 0; i < job.task_count; i++)
		make_room_for(job.list ? job.tasks[i].name : job.tasks[i].label);
	take_turn(job.turnstile);
	if (!job.list)
		return run(&job);
	list(&job);
	return 0;
}
