"""The paths that tests/c/sample_*.c drive the programs down, and the calls that prove each."""

from dataclasses import dataclass

LISTING_2 = "Listing 2"

PRINT = "bpf_trace_printk"
LOOKUP, UPDATE, DELETE = "__htab_map_lookup_elem", "htab_map_update_elem", "htab_map_delete_elem"
FREE, COPY_FROM_PAGES = "free_htab_elem", "skb_copy_bits"
LOAD_16, LOAD_32 = "bpf_skb_load_helper_16_no_cache", "bpf_skb_load_helper_32_no_cache"
STACK, NEW_STORAGE = "bpf_get_stackid_pe", "bpf_local_storage_update"
OUT, IN = "dev_queue_xmit_nit", "__netif_receive_skb_core"


@dataclass(frozen=True)
class Route:
    sample: str
    program: str
    name: str
    """The benchmark."""
    calls: dict[str, int]
    """How often the program must have called these functions, itself or through others."""
    under: str = ""
    """A function that it ran under, where a sample fires it twice."""


_ROUTES = {
    ("tracex1", "bpf_prog1"): [("tracex1-other", {PRINT: 0}), ("tracex1-lo", {PRINT: 1})],
    ("tracex2", "bpf_prog2"): [
        ("tracex2-drop-known", {LOOKUP: 1, UPDATE: 0}),
        ("tracex2-drop-new", {LOOKUP: 1, UPDATE: 1}),
    ],
    ("tracex2", "bpf_prog3"): [
        ("tracex2-write-known", {"htab_percpu_map_update_elem": 0}),
        ("tracex2-write-new", {"htab_percpu_map_update_elem": 1}),
    ],
    ("tracex3", "bpf_prog1"): [
        ("tracex3-start-known", {UPDATE: 1, "__pcpu_freelist_pop": 0}),
        ("tracex3-start-new", {UPDATE: 1, "__pcpu_freelist_pop": 1}),
    ],
    ("tracex3", "bpf_prog2"): [
        ("tracex3-done-unknown", {LOOKUP: 1, DELETE: 0}),
        ("tracex3-done-known", {LOOKUP: 1, DELETE: 1}),
    ],
    ("tracex4", "bpf_prog1"): [
        ("tracex4-free-unknown", {DELETE: 1, FREE: 0}),
        ("tracex4-free-known", {DELETE: 1, FREE: 1}),
    ],
    ("tracex4", "bpf_prog2"): [
        ("tracex4-alloc-known", {UPDATE: 1, "__pcpu_freelist_pop": 0}),
        ("tracex4-alloc-new", {UPDATE: 1, "__pcpu_freelist_pop": 1}),
    ],
    ("tracex5", "bpf_prog1"): [("tracex5-getpid", {PRINT: 0}), ("tracex5-mmap", {PRINT: 1})],
    # Its lookup is inlined, so nothing but the direction tells its paths apart.
    ("sockex1", "bpf_prog1"): [
        ("sockex1-in", {COPY_FROM_PAGES: 0}, IN),
        ("sockex1-out", {COPY_FROM_PAGES: 0}, OUT),
        ("sockex1-paged", {COPY_FROM_PAGES: 1}, OUT),
    ],
    ("sockex2", "bpf_prog2"): [
        ("sockex2-arp", {LOAD_16: 1, LOOKUP: 0}, OUT),
        ("sockex2-tunnel", {LOAD_16: 6, LOAD_32: 8, UPDATE: 1, COPY_FROM_PAGES: 0}, OUT),
        ("sockex2-paged", {LOAD_16: 4, LOAD_32: 8, UPDATE: 1, COPY_FROM_PAGES: 12}, OUT),
    ],
    ("sockex3", "main_prog"): [
        ("sockex3-arp", {LOAD_16: 1, LOAD_32: 0}, OUT),
        ("sockex3-tunnel", {LOAD_16: 6, LOAD_32: 16}, OUT),
    ],
    ("test_current_task_under_cgroup", "bpf_prog1"): [
        ("cgroup-outside", {"array_map_update_elem": 0}),
        ("cgroup-inside", {"array_map_update_elem": 1}),
    ],
    ("test_probe_write_user", "bpf_prog1"): [
        ("write-user-long", {"bpf_probe_read_user": 0}),
        ("write-user-mapped", {"bpf_probe_read_user": 1, "bpf_probe_write_user": 1}),
        ("write-user-fault", {"bpf_probe_write_user": 1, "fixup_exception": 2}),
    ],
    ("trace_event", "bpf_prog1"): [
        ("trace-event-short", {STACK: 0}),
        ("trace-event-known", {STACK: 2, PRINT: 2, UPDATE: 0}),
        ("trace-event-new", {STACK: 2, PRINT: 2, UPDATE: 1}),
    ],
    ("tcp_basertt", "bpf_basertt"): [
        ("basertt-listen", {PRINT: 2, "bpf_sock_ops_getsockopt": 0}),
        ("basertt-nv", {PRINT: 2, "bpf_sock_ops_getsockopt": 1}),
    ],
    ("tcp_dumpstats", "_sockops"): [
        ("dumpstats-listen", {"bpf_sk_storage_get": 0}),
        ("dumpstats-early", {"bpf_sk_storage_get": 1, NEW_STORAGE: 0, PRINT: 0}),
        ("dumpstats-new", {"bpf_sk_storage_get": 1, NEW_STORAGE: 1, PRINT: 2}),
    ],
    (LISTING_2, "rare_branch"): [("listing2-common", {PRINT: 1}), ("listing2-rare", {PRINT: 500})],
}
ROUTES = [Route(*program, *route) for program, routes in _ROUTES.items() for route in routes]
