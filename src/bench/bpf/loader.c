#include "loader.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static char warning[200];

static int remember(enum libbpf_print_level level, const char *format, va_list arguments)
{
	if (level == LIBBPF_WARN) {
		vsnprintf(warning, sizeof(warning), format, arguments);
		warning[strcspn(warning, "\n")] = '\0';
	}
	return 0;
}

const char *bpf_warning(void)
{
	return warning;
}

static int load_raw(const struct bpf_insn *code, size_t length)
{
	return bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "GPL", code, length, NULL);
}

const char *bpf_refusal(void)
{
	static const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						   { .code = BPF_JMP | BPF_EXIT } };
	struct rlimit unlimited = { RLIM_INFINITY, RLIM_INFINITY };
	int fd;

	libbpf_set_print(remember);
	/* Before 5.11, programs and maps are charged to locked memory. */
	setrlimit(RLIMIT_MEMLOCK, &unlimited);
	fd = load_raw(nothing, 2);
	if (fd == -EPERM || fd == -EACCES)
		return "loading BPF programs is forbidden; run as root, or in a guest with --kernel";
	if (fd == -ENOSYS || fd == -EINVAL)
		return "this kernel has no BPF for tracing; build it with --fragment bpf";
	/* Any other error will come again, and be reported, when the real program is loaded. */
	if (fd >= 0)
		close(fd);
	return NULL;
}

void need_bpf(void)
{
	const char *refusal = bpf_refusal();

	if (refusal)
		skip("%s", refusal);
}

bool bpf_has_globals(void)
{
	/* This flag came with them. */
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_RDONLY_PROG);
	int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, 4, 8, 1, &options);

	if (fd >= 0)
		close(fd);
	return fd != -EINVAL;
}

uint32_t bpf_thread_id(void)
{
	static const struct bpf_insn ask[] = {
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_current_pid_tgid },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	LIBBPF_OPTS(bpf_test_run_opts, run);
	int fd = load_raw(ask, 2);
	bool answered = fd >= 0 && !bpf_prog_test_run_opts(fd, &run);

	if (fd >= 0)
		close(fd);
	return answered ? run.retval : (uint32_t)gettid();
}

uint64_t bpf_missed(const struct bpf_program *program, const struct bpf_link *link)
{
	/* struct bpf_link_info for a kprobe, as of Linux 6.7. Older kernels leave the end zero. */
	struct {
		uint32_t type, id, program, gap, event_type, second_gap;
		uint64_t name, name_length_and_offset, address, missed;
	} about_link = { 0 };
	enum { KPROBE = 3, KRETPROBE = 4 };
	struct bpf_prog_info about_program = { 0 };
	uint32_t size = sizeof(about_program);
	uint64_t missed = 0;

	if (!bpf_obj_get_info_by_fd(bpf_program__fd(program), &about_program, &size))
		missed = about_program.recursion_misses;
	size = sizeof(about_link);
	if (!bpf_obj_get_info_by_fd(bpf_link__fd(link), &about_link, &size) &&
	    about_link.type == BPF_LINK_TYPE_PERF_EVENT &&
	    (about_link.event_type == KPROBE || about_link.event_type == KRETPROBE))
		missed += about_link.missed;
	return missed;
}

struct bpf_object *open_bpf(const char *name, const void *elf, size_t size)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = name);
	struct bpf_object *object = bpf_object__open_mem(elf, size, &options);
	struct bpf_program *program;

	if (!object)
		fail("cannot open the BPF object %s: %s", name, warning);
	bpf_object__for_each_program(program, object)
		bpf_program__set_autoload(program, false);
	return object;
}

struct bpf_program *use_program(struct bpf_object *object, const char *name)
{
	struct bpf_program *program = bpf_object__find_program_by_name(object, name);

	if (!program)
		fail("%s has no program %s", bpf_object__name(object), name);
	bpf_program__set_autoload(program, true);
	return program;
}
