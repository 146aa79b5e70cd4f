#include "probes.h"

#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../system/arch.h"
#include "loader.h"
#include "programs/probes.h"

EMBED_BPF(probes);

enum { MOST_PROGRAMS = 2, BUFFER_PAGES = 64, KERNEL_ENOTSUPP = 524 };
enum { STACKS = 1, STARTS = 2, OUTPUT = 4, ARRAY = 8, ON_RETURN = 16 };

/* Without the first two, libbpf would make probes in tracefs, which outlive a killed process. */
static const struct facility {
	const char *path, *lack;
} kprobes = { "/sys/bus/event_source/devices/kprobe", "kprobes (CONFIG_KPROBE_EVENTS)" },
  uprobes = { "/sys/bus/event_source/devices/uprobe", "uprobes (CONFIG_UPROBE_EVENTS)" },
  syscalls = { NULL, "system call tracepoints (CONFIG_FTRACE_SYSCALLS, with tracefs mounted)" },
  btf = { "/sys/kernel/btf/vmlinux", "BTF (CONFIG_DEBUG_INFO_BTF)" },
  ftrace = { "/proc/sys/kernel/ftrace_enabled", "function tracer (CONFIG_FUNCTION_TRACER)" };

static const struct kind {
	const char *name, *programs[MOST_PROGRAMS];
	const struct facility *needs[2];
	unsigned int key_size, flags;
} kinds[] = {
	{ "kprobe", { "on_kprobe" }, { &kprobes }, 0, 0 },
	{ "kretprobe", { "on_kretprobe" }, { &kprobes }, 0, 0 },
	{ "tracepoint-entry", { "on_entry" }, { &syscalls }, 0, 0 },
	{ "tracepoint-exit", { "on_exit" }, { &syscalls }, 0, 0 },
	{ "uprobe", { "on_uprobe" }, { &uprobes }, 0, 0 },
	{ "uretprobe", { "on_uprobe" }, { &uprobes }, 0, ON_RETURN },
	{ "filter", { "filter" }, { &kprobes }, 0, 0 },
	{ "map", { "no_key" }, { &kprobes }, 4, ARRAY },
	{ "single-key", { "single_key" }, { &kprobes }, 8, 0 },
	{ "string-key", { "string_key" }, { &kprobes }, 16, 0 },
	{ "two-keys", { "two_keys" }, { &kprobes }, sizeof(struct process_key), 0 },
	{ "kernel-stack", { "kernel_stack" }, { &kprobes }, 8, STACKS },
	{ "user-stack", { "user_stack" }, { &kprobes }, 8, STACKS },
	{ "histogram", { "histogram" }, { &kprobes }, 8, 0 },
	{ "timing", { "timing_start", "timing_stop" }, { &kprobes }, 8, STARTS },
	{ "multiple", { "multiple" }, { &kprobes }, sizeof(struct stacks_key), STACKS },
	{ "per-event", { "per_event" }, { &kprobes }, 0, OUTPUT },
	{ "fentry", { "on_fentry" }, { &btf, &ftrace }, 0, 0 },
	{ "fexit", { "on_fexit" }, { &btf, &ftrace }, 0, 0 },
	{ "raw-tracepoint", { "on_raw" }, { NULL }, 0, 0 },
};

struct probe {
	const struct kind *kind;
	enum probe_scope scope;
	struct bpf_object *object;
	struct bpf_program *programs[MOST_PROGRAMS];
	struct bpf_link *links[MOST_PROGRAMS];
	struct perf_buffer *buffer;
	uint64_t received;
	int cpus;
	struct probe_tallies per_cpu[]; /* room for one lookup */
};

const char *probe_name(size_t index)
{
	return index < sizeof(kinds) / sizeof(kinds[0]) ? kinds[index].name : NULL;
}

static __attribute__((format(printf, 3, 4))) bool refuse(struct probe_error *error, bool lacking,
							 const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error->text, sizeof(error->text), format, arguments);
	va_end(arguments);
	error->lacking = lacking;
	return false;
}

static bool available(const struct facility *facility)
{
	if (facility != &syscalls)
		return !access(facility->path, F_OK);
	return !access("/sys/kernel/tracing/events/syscalls", F_OK) ||
	       !access("/sys/kernel/debug/tracing/events/syscalls", F_OK);
}

static bool supported(const struct kind *kind, struct probe_error *error)
{
	const char *refusal = bpf_refusal();

	if (refusal)
		return refuse(error, true, "%s", refusal);
	for (size_t i = 0; i < 2 && kind->needs[i]; i++)
		if (!available(kind->needs[i]))
			return refuse(error, true, "this kernel has no %s", kind->needs[i]->lack);
	if (!bpf_has_globals())
		return refuse(error, true, "this kernel's BPF has no global data (Linux 5.2)");
	return true;
}

static struct bpf_map *map(const struct probe *probe, const char *name)
{
	return bpf_object__find_map_by_name(probe->object, name);
}

static bool load(struct probe *probe, struct probe_error *error)
{
	const struct kind *kind = probe->kind;
	struct probe_settings settings = { .read_number = SYS_read };
	struct bpf_program *program;

	settings.arm64 = ELF_MACHINE == EM_AARCH64;
	if (probe->scope == PROBE_THIS_THREAD)
		settings.thread = bpf_thread_id();
	probe->object = bpf_object__open_mem(bpf_probes_start,
					     (size_t)(bpf_probes_end - bpf_probes_start), NULL);
	if (!probe->object)
		return refuse(error, false, "cannot open the probes: %s", bpf_warning());
	bpf_object__for_each_program(program, probe->object)
		bpf_program__set_autoload(program, false);
	for (size_t i = 0; i < probe_firings_per_read(probe); i++) {
		probe->programs[i] =
			bpf_object__find_program_by_name(probe->object, kind->programs[i]);
		bpf_program__set_autoload(probe->programs[i], true);
	}
	bpf_map__set_autocreate(map(probe, "counts"), kind->key_size);
	bpf_map__set_autocreate(map(probe, "stacks"), kind->flags & STACKS);
	bpf_map__set_autocreate(map(probe, "starts"), kind->flags & STARTS);
	bpf_map__set_autocreate(map(probe, "output"), kind->flags & OUTPUT);
	bpf_map__set_key_size(map(probe, "counts"), kind->key_size);
	if (kind->flags & ARRAY) {
		bpf_map__set_type(map(probe, "counts"), BPF_MAP_TYPE_PERCPU_ARRAY);
		bpf_map__set_max_entries(map(probe, "counts"), 1);
	}
	if (bpf_map__set_initial_value(map(probe, ".rodata"), &settings, sizeof(settings)) ||
	    bpf_object__load(probe->object))
		return refuse(error, errno == EPERM, "cannot load the probe %s: %s (%s)",
			      kind->name, strerror(errno), bpf_warning());
	return true;
}

static int find_read(struct dl_phdr_info *binary, size_t size, void *offset)
{
	size_t address = (size_t)read - binary->dlpi_addr;

	for (const ElfW(Phdr) *part = binary->dlpi_phdr;
	     part < binary->dlpi_phdr + binary->dlpi_phnum; part++)
		if (part->p_type == PT_LOAD && address - part->p_vaddr < part->p_filesz)
			*(size_t *)offset = address - part->p_vaddr + part->p_offset;
	return 1;
}

static struct bpf_link *attach_one(const struct probe *probe, struct bpf_program *program)
{
	size_t offset = 0;

	if (probe->kind->needs[0] != &uprobes)
		return bpf_program__attach(program);
	dl_iterate_phdr(find_read, &offset);
	return bpf_program__attach_uprobe(program, probe->kind->flags & ON_RETURN,
					  probe->scope == PROBE_MACHINE ? -1 : 0, "/proc/self/exe",
					  offset);
}

static void receive(void *probe, int cpu, void *event, __u32 size)
{
	((struct probe *)probe)->received++;
}

static bool attach(struct probe *probe, struct probe_error *error)
{
	if (probe->kind->flags & OUTPUT) {
		probe->buffer = perf_buffer__new(bpf_map__fd(map(probe, "output")), BUFFER_PAGES,
						 receive, NULL, probe, NULL);
		if (!probe->buffer)
			return refuse(error, false, "cannot make a buffer for events: %s",
				      strerror(errno));
	}
	for (size_t i = 0; i < probe_firings_per_read(probe); i++) {
		probe->links[i] = attach_one(probe, probe->programs[i]);
		if (!probe->links[i])
			return refuse(error,
				      errno == EPERM || errno == EACCES || errno == ENOENT ||
					      errno == EOPNOTSUPP || errno == KERNEL_ENOTSUPP,
				      "this kernel will not attach %s: %s",
				      bpf_program__section_name(probe->programs[i]),
				      strerror(errno));
	}
	return true;
}

struct probe *probe_attach(const char *name, enum probe_scope scope, struct probe_error *error)
{
	struct probe *probe;
	size_t index = 0;
	int cpus;

	while (probe_name(index) && strcmp(probe_name(index), name) != 0)
		index++;
	if (!probe_name(index)) {
		refuse(error, false, "no probe is named '%s'", name);
		return NULL;
	}
	if (!supported(&kinds[index], error))
		return NULL;
	cpus = libbpf_num_possible_cpus();
	probe = cpus > 0 ? calloc(1, sizeof(*probe) + cpus * sizeof(probe->per_cpu[0])) : NULL;
	if (!probe) {
		refuse(error, false, "cannot make a tally for each CPU: %s", strerror(errno));
		return NULL;
	}
	probe->kind = &kinds[index];
	probe->scope = scope;
	probe->cpus = cpus;
	if (load(probe, error) && attach(probe, error))
		return probe;
	probe_detach(probe);
	return NULL;
}

void probe_detach(struct probe *probe)
{
	for (size_t i = 0; i < MOST_PROGRAMS; i++)
		bpf_link__destroy(probe->links[i]);
	perf_buffer__free(probe->buffer);
	bpf_object__close(probe->object);
	free(probe);
}

static int sum_counts(struct probe *probe, uint64_t *sum)
{
	int fd = bpf_map__fd(map(probe, "counts"));
	__u64 *values = (__u64 *)probe->per_cpu;
	struct process_key key; /* the longest */
	int result = bpf_map_get_next_key(fd, NULL, &key);

	for (; !result; result = bpf_map_get_next_key(fd, &key, &key)) {
		if (bpf_map_lookup_elem(fd, &key, values))
			return -errno;
		for (int cpu = 0; cpu < probe->cpus; cpu++)
			*sum += values[cpu];
	}
	return result == -ENOENT ? 0 : result;
}

int probe_count(struct probe *probe, struct probe_counts *counts)
{
	bool machine = probe->scope == PROBE_MACHINE;
	__u32 first = 0;

	probe_drain(probe);
	*counts = (struct probe_counts){ .recorded = probe->received };
	if (bpf_map_lookup_elem(bpf_map__fd(map(probe, machine ? "of_machine" : ".bss")), &first,
				probe->per_cpu))
		return -errno;
	for (int cpu = 0; cpu < (machine ? probe->cpus : 1); cpu++) {
		counts->firings += probe->per_cpu[cpu].firings;
		counts->dropped += probe->per_cpu[cpu].dropped;
	}
	for (size_t i = 0; i < probe_firings_per_read(probe); i++)
		counts->missed += bpf_missed(probe->programs[i], probe->links[i]);
	return probe->kind->key_size ? sum_counts(probe, &counts->recorded) : 0;
}

unsigned int probe_firings_per_read(const struct probe *probe)
{
	return probe->kind->programs[1] ? 2 : 1;
}

bool probe_records(const struct probe *probe)
{
	return probe->kind->key_size || probe->buffer;
}

void probe_drain(struct probe *probe)
{
	if (probe->buffer)
		perf_buffer__consume(probe->buffer);
}

int probe_output_fd(const struct probe *probe)
{
	return probe->buffer ? perf_buffer__epoll_fd(probe->buffer) : -1;
}
