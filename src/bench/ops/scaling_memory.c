/* Address spaces and page faults, on several CPUs at once. */
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>

#include "../bench.h"

/* A worker faults in these pages one by one, and then discards them all. */
#define AREA (128 * PAGE)

static long heap_end;

/*
 * A written page at the start of a page table keeps that table from being freed. libc keeps what
 * it allocates for threads below, in what its heap has to spare.
 */
static void anchor_heap(struct run *run)
{
	enum { FOR_LIBC = 1 << 20 };
	void *volatile spare;
	long anchor;

	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TRIM_THRESHOLD, -1);
	spare = malloc(FOR_LIBC);
	free(spare);
	anchor = (sys(SYS_brk, 0) + PAGE_TABLE) & -PAGE_TABLE;
	heap_end = anchor + PAGE;
	expect(sys(SYS_brk, heap_end), heap_end, "brk");
	*(volatile char *)anchor = 1;
}

/* Threads have one heap, so one of them may find it at the size that it asks for. */
static void time_brk(struct run *run)
{
	long end = heap_end, bytes = run->size * PAGE;

	TIMED(run) {
		expect(sys(SYS_brk, end + bytes), end + bytes, "brk");
		expect(sys(SYS_brk, end), end, "brk");
	}
}

/* It frees by RCU, so its samples must span a few grace periods. */
SCALING("brk", .summary = "Grow the heap by a page and shrink it", .revision = 1,
	.count_samples = 2048, .share = anchor_heap, .sample = time_brk, .implied_size = 1,
	.size_unit = "pages");

static void choose_address(struct run *run)
{
	run->worker.memory = anchored_address_of(run->worker.number);
}

static inline void map(char *address, long bytes, int flags, int fd)
{
	expect(sys(SYS_mmap, address, bytes, PROT_READ | PROT_WRITE, flags, fd, 0), (long)address,
	       "mmap");
}

static void time_mmap(struct run *run)
{
	long bytes = run->size * PAGE;

	if (bytes > 3 * AREA)
		fail("a worker's page table has room for %ld pages. Choose a smaller --size",
		     3 * AREA / PAGE);
	TIMED(run) {
		map(run->worker.memory, bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1);
		expect(sys(SYS_munmap, run->worker.memory, bytes), 0, "munmap");
	}
}

SCALING("mmap", .summary = "Map anonymous pages and unmap them untouched", .revision = 1,
	.count_samples = 1024, .setup = choose_address, .sample = time_mmap, .implied_size = 128,
	.size_unit = "pages");

static void map_anonymous(struct run *run)
{
	choose_address(run);
	map(run->worker.memory, AREA, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static void map_file(struct run *run)
{
	int fd = (int)check(libc(open(run->worker.name, O_CREAT | O_RDWR, 0600)), "open");

	check(-posix_fallocate(fd, 0, AREA), "filling a file (choose another folder with --dir)");
	choose_address(run);
	map(run->worker.memory, AREA, MAP_SHARED, fd);
}

static void time_fault(struct run *run)
{
	struct worker *own = &run->worker;

	TIMED(run) {
		((volatile char *)own->memory)[own->at] = 1;
		own->at = (own->at + PAGE) % AREA;
		if (!own->at)
			expect(sys(SYS_madvise, own->memory, AREA, MADV_DONTNEED), 0, "madvise");
	}
}

SCALING("anon-fault", .summary = "Write to a new anonymous page; discard each 128", .revision = 1,
	.count_samples = 256, .setup = map_anonymous, .sample = time_fault);

SCALING("file-fault", .summary = "Write to an unmapped page of one's own file; unmap each 128",
	.revision = 1, .count_samples = 256, .setup = map_file, .sample = time_fault);
