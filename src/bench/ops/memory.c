/* Anonymous memory: faults, protection and the heap. */
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../bench.h"

#define HUGE_PAGE (512 * PAGE)
/* Many for each fork, which upsets the batches that a fault adds to, but no huge page. */
#define SHARED_PAGES 288

static volatile char *page;
static long mapped, heap_end;

#define IN_PAGES .implied_size = 1, .size_unit = "pages", .memory_per_size = PAGE

static inline void write_to(volatile char *from, long bytes, long step)
{
	for (long at = 0; at < bytes; at += step)
		from[at] = 1;
}

/* One fault is timed without a loop around it. */
static inline __attribute__((always_inline)) void time_writes(struct run *run, volatile char **from,
							      long step)
{
	long bytes = run->size * step;

	if (bytes == step)
		TIMED(run)
			**from = 1;
	else
		TIMED(run)
			write_to(*from, bytes, step);
}

/* Without huge pages, so that the size is the number of page-table entries. */
static void map_page(struct run *run)
{
	mapped = run->size * PAGE;
	page = anchored_address();
	expect(sys(SYS_mmap, page, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		   0),
	       (long)page, "mmap");
	if (run->size > 1)
		sys(SYS_madvise, page, mapped, MADV_NOHUGEPAGE);
	write_to(page, mapped, PAGE);
}

static inline void discard(long bytes)
{
	expect(sys(SYS_madvise, page, bytes, MADV_DONTNEED), 0, "madvise");
}

static void time_anon_fault(struct run *run)
{
	discard(run->size * PAGE);
	time_writes(run, &page, PAGE);
}

BENCHMARK(.name = "anon-fault", .set = "extra", .summary = "Write to a new anonymous page",
	  .revision = 1, .samples = 10000, .count_samples = 512, .setup = map_page,
	  .sample = time_anon_fault, IN_PAGES);

/* While the child lives the pages are shared, so a write must copy. */
static void share_pages(struct run *run)
{
	static pid_t sharer;

	if (sharer) {
		expect(sys(SYS_kill, sharer, SIGKILL), 0, "kill");
		expect(sys(SYS_wait4, sharer, 0, 0, 0), sharer, "wait4");
	}
	sharer = (pid_t)check(libc(fork()), "fork");
	if (!sharer)
		for (;;)
			pause();
	/* Let it get as far as its pause, or it would compete with the samples. */
	usleep(100);
	/* The fork write-protected our stack too. Take that fault before the clock starts. */
	*(volatile uint64_t *)&run->start = 0;
	*(volatile uint64_t *)&run->stop = 0;
}

/* One round beforehand leaves the allocator as every later one finds it. */
static void map_pages(struct run *run)
{
	if (run->size > SHARED_PAGES)
		map_page(run);
	else
		page = touched_memory(SHARED_PAGES * PAGE);
	share_pages(run);
	write_to(page, (run->size > SHARED_PAGES ? run->size : SHARED_PAGES) * PAGE, PAGE);
}

static void time_cow_fault(struct run *run)
{
	static unsigned int taken;
	long turn = taken++ % (run->size > SHARED_PAGES ? 1 : SHARED_PAGES / run->size);
	volatile char *shared = page + turn * run->size * PAGE;

	if (!turn)
		share_pages(run);
	time_writes(run, &shared, PAGE);
}

BENCHMARK(.name = "cow-fault", .set = "extra", .summary = "Write to a page shared with a child",
	  .revision = 2, .samples = 1000, .count_samples = 512, .setup = map_pages,
	  .sample = time_cow_fault, .implied_size = 1, .size_unit = "pages",
	  .memory_per_size = 2 * PAGE);

static bool are_huge(long count)
{
	unsigned char present = 1;

	for (long n = 1; n <= count && present & 1; n++)
		expect(sys(SYS_mincore, page + n * HUGE_PAGE - PAGE, PAGE, &present), 0, "mincore");
	return present & 1;
}

static void map_huge_page(struct run *run)
{
	page = (char *)(((long)anchored_address() + HUGE_PAGE) & -HUGE_PAGE);
	expect(sys(SYS_mmap, page, run->size * HUGE_PAGE, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	       (long)page, "mmap");
	if (!sys(SYS_madvise, page, run->size * HUGE_PAGE, MADV_HUGEPAGE))
		*page = 1;
	if (!are_huge(1))
		skip("transparent huge pages are off or none is free");
}

static void time_huge_fault(struct run *run)
{
	discard(run->size * HUGE_PAGE);
	time_writes(run, &page, HUGE_PAGE);
	if (!are_huge(run->size))
		fail("the kernel ran out of huge pages and gave a small one");
}

BENCHMARK(.name = "huge-fault", .set = "extra", .summary = "Write to a new transparent huge page",
	  .revision = 1, .samples = 1000, .count_samples = 64, .setup = map_huge_page,
	  .sample = time_huge_fault, .implied_size = 1, .size_unit = "huge pages",
	  .memory_per_size = HUGE_PAGE);

static void time_mprotect(struct run *run)
{
	TIMED(run)
		expect(sys(SYS_mprotect, page, mapped, PROT_READ), 0, "mprotect");
	expect(sys(SYS_mprotect, page, mapped, PROT_READ | PROT_WRITE), 0, "mprotect");
	write_to(page, mapped, PAGE);
}

BENCHMARK(.name = "mprotect", .set = "extra", .summary = "Make a written page read-only",
	  .revision = 1, .samples = 10000, .count_samples = 512, .setup = map_page,
	  .sample = time_mprotect, IN_PAGES);

static void anchor_heap(struct run *run)
{
	/* A written page at the start of a page table keeps that table from being freed. */
	long anchor = (sys(SYS_brk, 0) + HUGE_PAGE) & -HUGE_PAGE;

	heap_end = anchor + PAGE;
	expect(sys(SYS_brk, heap_end), heap_end, "brk");
	*(volatile char *)anchor = 1;
}

static void time_brk(struct run *run)
{
	long bytes = run->size * PAGE;

	TIMED(run) {
		expect(sys(SYS_brk, heap_end + bytes), heap_end + bytes, "brk");
		expect(sys(SYS_brk, heap_end), heap_end, "brk");
	}
}

BENCHMARK(.name = "brk", .set = "extra", .summary = "Grow the heap by a page and shrink it",
	  .revision = 1, .samples = 10000, .count_samples = 512, .shortest_ns = 600,
	  .setup = anchor_heap, .sample = time_brk, IN_PAGES);

static void map_page_in_two_threads(struct run *run)
{
	map_page(run);
	start_spinner();
}

static void time_shootdown(struct run *run)
{
	write_to(page, mapped, PAGE);
	TIMED(run)
		discard(mapped);
}

BENCHMARK(.name = "tlb-shootdown", .set = "extra",
	  .summary = "Discard a page while a thread runs on another CPU", .revision = 1,
	  .two_cpus = true, .samples = 5000, .count_samples = 512, .setup = map_page_in_two_threads,
	  .sample = time_shootdown, IN_PAGES);
