/* Linked into a copy of kerndrift-bench, whose counts must not notice. Nothing reads this data. */
enum { HALF = 512 << 10, PAGE = 4096 };

static volatile char initialised[HALF] = { 1 }, zeroed[HALF];

/* As a library's own start-up would, so that the pages are the process's own. */
__attribute__((constructor)) static void write_to_it(void)
{
	for (int at = 0; at < HALF; at += PAGE)
		initialised[at] = zeroed[at] = 1;
}
