/* Mapping a file, faulting on the mapping, and unmapping it. */
#include <sys/mman.h>

#include "../bench.h"

/* The size of the second-level TLB of the paper's machine. */
#define TLB_PAGES 1024

static int fd;
static long bytes;
static char *address;
static volatile char *resident;

static void make_file(struct run *run)
{
	bytes = run->size * PAGE;
	fd = scratch_file(bytes);
	address = anchored_address();
}

/* Mapping reads no page, and a fault only those of its page table, so the rest can be holes. */
static void make_sparse_file(struct run *run)
{
	bytes = run->size * PAGE;
	fd = scratch_file(bytes < 512 * PAGE ? bytes : 512 * PAGE);
	expect(sys(SYS_pwrite64, fd, "x", 1, bytes - 1), 1, "pwrite");
	address = anchored_address();
}

static void map_at_address(int protection, int flags)
{
	expect(sys(SYS_mmap, address, bytes, protection, flags, fd, 0), (long)address, "mmap");
}

static inline void unmap(const char *mapping)
{
	expect(sys(SYS_munmap, mapping, bytes), 0, "munmap");
}

/*
 * mmap and munmap each take one node for the tree of mappings, from batches of an even size. So
 * either would pay for every refill, and which one depends on what ran before. Three calls now and
 * then make them take turns.
 */
static void share_refills(const struct run *run)
{
	enum { EVERY = 7, SPARE = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED };
	static unsigned int calls;

	if (run->clock != CLOCK_KIND_ICOUNT || ++calls % EVERY)
		return;
	check(sys(SYS_mmap, address, PAGE, PROT_NONE, SPARE, -1, 0), "mmap");
	check(sys(SYS_mmap, address + PAGE, PAGE, PROT_READ, SPARE, -1, 0), "mmap");
	expect(sys(SYS_munmap, address, 2 * PAGE), 0, "munmap");
}

static void time_mmap(struct run *run)
{
	long mapping = 0;

	/* The kernel chooses the address, as it does for most programs. No page table is made. */
	TIMED(run)
		mapping = check(sys(SYS_mmap, 0, bytes, PROT_READ, MAP_PRIVATE, fd, 0), "mmap");
	unmap((char *)mapping);
	share_refills(run);
}

static void map_and_dirty(void)
{
	map_at_address(PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_POPULATE);
	for (long at = 0; at < bytes; at += PAGE)
		address[at] = 1;
}

static void time_munmap(struct run *run)
{
	map_and_dirty();
	TIMED(run)
		unmap(address);
	share_refills(run);
}

static void time_pagefault(struct run *run)
{
	volatile char *first = address;

	map_at_address(PROT_READ, MAP_PRIVATE);
	TIMED(run)
		(void)*first;
	unmap(address);
}

#define MAPPING(prefix, operation, text, pages, timed, counted, ...)                          \
	BENCHMARK(.name = prefix #operation, .set = "core", .summary = (text), .revision = 1, \
		  .size = (pages), .size_unit = "pages", .samples = (timed),                  \
		  .count_samples = (counted), .sample = time_##operation, __VA_ARGS__)
#define MAPPING_SIZES(operation, text, big_timed, big_counted, ...)     \
	MAPPING("small-", operation, text, 1, 10000, 512, __VA_ARGS__); \
	MAPPING("med-", operation, text, 10, 10000, 512, __VA_ARGS__);  \
	MAPPING("big-", operation, text, 10000, big_timed, big_counted, __VA_ARGS__)

MAPPING_SIZES(mmap, "Map a file read-only", 10000, 512, .setup = make_sparse_file);
MAPPING_SIZES(munmap, "Unmap a private file mapping with every page written", 50, 2,
	      .setup = make_file, .memory_per_size = 2 * PAGE, .frees_pages = true);
MAPPING_SIZES(pagefault, "Read the first byte of a new file mapping", 10000, 512,
	      .setup = make_sparse_file);

static void read_resident(void)
{
	for (long at = 0; at < TLB_PAGES * PAGE; at += PAGE)
		(void)resident[at];
}

static void make_two_files(struct run *run)
{
	make_file(run);
	resident = (char *)check(sys(SYS_mmap, 0, TLB_PAGES * PAGE, PROT_READ, MAP_PRIVATE,
				     scratch_file(TLB_PAGES * PAGE), 0),
				 "mmap");
}

/* If the munmap flushes the whole TLB and not just its own pages, this read pays for it. */
static void time_read_after_munmap(struct run *run)
{
	map_and_dirty();
	read_resident();
	unmap(address);
	TIMED(run)
		read_resident();
}

BENCHMARK(.name = "read-after-munmap", .set = "extra",
	  .summary = "Touch 1,024 mapped pages just after unmapping others", .revision = 1,
	  .size = 10, .size_unit = "pages", .memory_per_size = 2 * PAGE, .samples = 2000,
	  .count_samples = 320, .setup = make_two_files, .sample = time_read_after_munmap);
