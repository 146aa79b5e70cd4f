#include "process_knobs.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* An argument that no benchmark passes to getppid, by which the filter shows that it is there. */
#define PROBE 0x4b445250

/* A container has a filter of its own, so the seccomp mode would not tell whether ours is in. */
static int read_seccomp(void)
{
	return syscall(SYS_getppid, PROBE) < 0;
}

/* It looks at an argument of every call. Since 5.11 a filter that does not is skipped. */
static int set_seccomp(int on)
{
	static struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PROBE, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(steps) / sizeof(steps[0]), steps };

	if (!on)
		return 0;
	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, 0, 0);
}

static int read_thp(void)
{
	int disabled = prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0);

	return disabled < 0 ? disabled : !disabled;
}

static int set_thp(int on)
{
	return prctl(PR_SET_THP_DISABLE, !on, 0, 0, 0);
}

static int read_ssbd(void)
{
	int state = prctl(PR_GET_SPECULATION_CTRL, PR_SPEC_STORE_BYPASS, 0, 0, 0);

	return state < 0 ? state : !!(state & (PR_SPEC_DISABLE | PR_SPEC_FORCE_DISABLE));
}

static int set_ssbd(int on)
{
	return prctl(PR_SET_SPECULATION_CTRL, PR_SPEC_STORE_BYPASS,
		     on ? PR_SPEC_DISABLE : PR_SPEC_ENABLE, 0, 0);
}

/* It is set and checked like the others, and does nothing. */
static int placebo;

static int read_placebo(void)
{
	return placebo;
}

static int set_placebo(int on)
{
	placebo = on;
	return 0;
}

static const struct process_knob {
	const char *name;
	int (*read)(void);
	int (*set)(int on);
} knobs[] = {
	{ "seccomp", read_seccomp, set_seccomp },
	{ "thp", read_thp, set_thp },
	{ "ssbd", read_ssbd, set_ssbd },
	{ "placebo", read_placebo, set_placebo },
};

static const struct process_knob *named(const char *name)
{
	for (size_t i = 0; i < sizeof(knobs) / sizeof(knobs[0]); i++)
		if (!strcmp(knobs[i].name, name))
			return &knobs[i];
	return NULL;
}

const char *process_knob_read(const char *name)
{
	const struct process_knob *knob = named(name);
	int state = knob ? knob->read() : -1;

	return state < 0 ? "" : state ? "on" : "off";
}

int process_knob_set(const char *name, const char *value)
{
	const struct process_knob *knob = named(name);

	if (!knob)
		return ENOENT;
	if (!strcmp(process_knob_read(name), value))
		return 0;
	return knob->set(!strcmp(value, "on")) ? errno : 0;
}
