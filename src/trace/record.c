/* Putting events into the rings, and the switches that decide which. */
#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch.h"

static const unsigned char all_closed[KDT_SUBSYSTEMS];
/* The gates are the region's first member, so a writer sees both change as one. */
const volatile unsigned char *kdt_gates_ = all_closed;

/* Static, because a function that a shared object exports is never inlined. */
static inline struct kdt_region *current(void)
{
	const volatile unsigned char *gates = KDT_LOAD(kdt_gates_);

	return gates == all_closed ? NULL : (struct kdt_region *)gates;
}

struct kdt_region *kdt_region(void)
{
	return current();
}

void kdt_use(struct kdt_region *region)
{
	KDT_STORE(kdt_gates_, region ? region->gates : all_closed);
}

/* It wakes even if the bell is set: whoever set it may have been killed before waking anyone. */
void kdt_ring_bell(struct kdt_region *region)
{
	int error = errno;

	__atomic_store_n(&region->bell, 1, __ATOMIC_SEQ_CST);
	syscall(SYS_futex, &region->bell, FUTEX_WAKE, 1, NULL, NULL, 0);
	errno = error;
}

/* Returns false, having counted the event as lost, if the ring is full. */
static bool make_room(struct kdt_region *region, struct kdt_ring *ring)
{
	uint64_t head = KDT_LOAD(ring->head), end = KDT_LOAD(ring->tail) + region->mask + 1;
	bool has_bell = region->fill_level <= region->mask;

	if (head >= end) {
		if (!KDT_LOAD(ring->lost))
			KDT_STORE(ring->lost_since, kdt_now());
		/* In case the writer that passed the fill level was killed before it rang. */
		if (!__atomic_fetch_add(&ring->lost, 1, __ATOMIC_SEQ_CST) && has_bell)
			kdt_ring_bell(region);
		return false;
	}
	if (head >= KDT_LOAD(ring->limit)) {
		KDT_STORE(ring->limit, end);
		if (has_bell)
			kdt_ring_bell(region);
	}
	return true;
}

/*
 * One 16-byte exchange fills a slot, and whoever finds a filled one moves the head on, so no writer
 * waits for another. An empty slot holds its lap, which keeps a writer that slept from using it.
 */
static void put_from_anywhere(struct kdt_region *region, unsigned int cpu, uint64_t time,
			      uint64_t rest)
{
	struct kdt_ring *ring = kdt_ring(region, region->cpus + cpu % region->cpus);

	for (;;) {
		uint64_t head = KDT_LOAD(ring->head);
		unsigned __int128 *slot = (unsigned __int128 *)&ring->slots[head & region->mask];
		bool filled;

		if (head >= KDT_LOAD(ring->limit)) {
			if (!make_room(region, ring))
				return;
			continue;
		}
		filled = __sync_bool_compare_and_swap(
			slot, (unsigned __int128)(head & ~region->mask) << 64,
			(unsigned __int128)rest << 64 | time);
		__sync_bool_compare_and_swap(&ring->head, head, head + 1);
		if (filled)
			return;
	}
}

static unsigned int this_cpu(const struct kdt_region *region)
{
	int error = errno, cpu = sched_getcpu();

	errno = error;
	return cpu < 0 ? 0 : (unsigned int)cpu % region->cpus;
}

static __attribute__((noinline)) void put_patiently(struct kdt_region *region, uint64_t rest)
{
	enum outcome outcome;

	while ((outcome = put_on_this_cpu(region, rest)) == AT_LIMIT)
		if (!make_room(region, kdt_ring(region, this_cpu(region))))
			return;
	if (outcome == NO_RSEQ)
		put_from_anywhere(region, this_cpu(region), kdt_now(), rest);
}

static bool is_on(struct kdt_region *region, unsigned int subsystem)
{
	return !KDT_LOAD(region->disabled[subsystem]) && !KDT_LOAD(region->paused);
}

static bool triggers(uint64_t trigger, unsigned int subsystem)
{
	return trigger && (uint16_t)(trigger - 1) == subsystem;
}

static unsigned char due_gate(struct kdt_region *region, unsigned int subsystem)
{
	if (KDT_LOAD(region->ended))
		return KDT_CLOSED;
	if (triggers(KDT_LOAD(region->start_on), subsystem) ||
	    triggers(KDT_LOAD(region->stop_on), subsystem))
		return KDT_WATCHED;
	return is_on(region, subsystem) ? KDT_OPEN : KDT_CLOSED;
}

/*
 * Whoever changes a gate looks again, so the last state always wins. A gate that is right is left
 * alone: writing it back late would undo another thread's switch for a moment, and drop events.
 */
static void set_gates(struct kdt_region *region, unsigned int first, unsigned int end)
{
	for (bool changed = true; changed;) {
		changed = false;
		__atomic_thread_fence(__ATOMIC_SEQ_CST);
		for (unsigned int i = first; i < end; i++) {
			unsigned char gate = KDT_LOAD(region->gates[i]), due = due_gate(region, i);

			if (gate != due) {
				KDT_STORE(region->gates[i], due);
				changed = true;
			}
		}
	}
}

void kdt_set_gates(struct kdt_region *region)
{
	set_gates(region, 0, KDT_SUBSYSTEMS);
}

static void set_paused(struct kdt_region *region, bool paused)
{
	KDT_STORE(region->paused, paused);
	kdt_set_gates(region);
}

/* An event that both starts and stops does so by turns. */
static __attribute__((noinline)) void put_watched(struct kdt_region *region, uint64_t rest)
{
	uint64_t as_trigger = (uint64_t)(uint32_t)rest + 1;
	bool was_paused = KDT_LOAD(region->paused);

	if (was_paused && as_trigger == KDT_LOAD(region->start_on))
		set_paused(region, false);
	if (is_on(region, (uint16_t)rest))
		put_patiently(region, rest);
	if (!was_paused && as_trigger == KDT_LOAD(region->stop_on))
		set_paused(region, true);
}

void kdt_record_(uint32_t kind, uint32_t argument, unsigned int gate)
{
	struct kdt_region *region = current();
	uint64_t rest = (uint64_t)argument << 32 | kind;

	if (__builtin_expect(!region, 0))
		return;
	if (__builtin_expect(gate != KDT_OPEN, 0))
		put_watched(region, rest);
	else if (__builtin_expect(put_on_this_cpu(region, rest) != DONE, 0))
		put_patiently(region, rest);
}

void kdt_put_at(unsigned int cpu, uint64_t time, uint32_t kind, uint32_t argument)
{
	struct kdt_region *region = kdt_region();

	if (region && time)
		put_from_anywhere(region, cpu, time, (uint64_t)argument << 32 | kind);
}

void kdt_enable(unsigned int subsystem, int on)
{
	struct kdt_region *region = kdt_region();

	if (region) {
		subsystem %= KDT_SUBSYSTEMS;
		KDT_STORE(region->disabled[subsystem], !on);
		set_gates(region, subsystem, subsystem + 1);
	}
}

static uint64_t trigger_of(unsigned int subsystem, unsigned int event)
{
	return (uint64_t)(subsystem % KDT_SUBSYSTEMS | event << 16) + 1;
}

void kdt_start_on(unsigned int subsystem, unsigned int event)
{
	struct kdt_region *region = kdt_region();

	if (region) {
		KDT_STORE(region->start_on, trigger_of(subsystem, event));
		set_paused(region, true);
	}
}

void kdt_stop_on(unsigned int subsystem, unsigned int event)
{
	struct kdt_region *region = kdt_region();

	if (region) {
		KDT_STORE(region->stop_on, trigger_of(subsystem, event));
		kdt_set_gates(region);
	}
}
