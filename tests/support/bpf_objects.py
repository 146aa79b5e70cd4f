"""Small BPF objects to attach, and what attaching them reports."""

import subprocess

ONE_GUEST = ("--target", "count", "--boots", "1", "--jobs", "1", "--out", "run")
HEADER = """
#define SEC(name) __attribute__((section(name), used))
char licence[] SEC("license") = "GPL";
"""
ON_ENTRY = 'SEC("raw_tp/sys_enter") int enter(void *context) { return 0; }\n'


def compiled(folder, name, source):
    command = ["clang", "-target", "bpf", "-O2", "-g", "-c", "-xc", "-", "-o", folder / name]
    subprocess.run(command, input=HEADER + source, text=True, check=True)
    return folder / name


def rows(attachment):
    return {row["benchmark"]: row for row in attachment["benchmarks"]}
