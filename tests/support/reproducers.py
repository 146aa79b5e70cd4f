"""C files as users write them."""

DECLARING = """
#include <kerndrift/bench.h>
#include <stdio.h>

int report; /* a name that the harness uses too */

static void greet(struct run *run)
{
	puts("no frame");
	fflush(stdout);
}

static void time_calls(struct run *run)
{
	TIMED(run)
		for (long i = 0; i < run->size; i++)
			check(sys(SYS_getppid), "getppid");
}

BENCHMARK(.name = "calls", .size = 1, .size_unit = "calls", .setup = greet, .sample = time_calls);
SCALING("calls", .size = 1, .sample = time_calls);
"""


def program(body, marked=True):
    headers = ["kerndrift/mark.h"] * marked + ["stdio.h", "stdlib.h", "unistd.h"]
    includes = "".join(f"#include <{name}>\n" for name in headers)
    return f"{includes}int main(int argc, char **argv)\n{{\n{body}\nreturn 0;\n}}\n"


def write(folder, **files):
    """Return the flags that name them."""
    for name, text in files.items():
        (folder / f"{name}.c").write_text(text)
    return [f"--bench=./{name}.c" for name in files]
