/* The helpers that work on a packet or a socket. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "pricing.h"

static void load_bytes_path(int path)
{
	static const long offsets[] = { 0, 1 << 30, 1, LINEAR + 1, LINEAR - 1, LINEAR - 7 };

	set_register(2, offsets[path < 6 ? path : 0]);
	if (path >= 2 && path <= 4)
		trial.block->size -= trial.block->size > 1;
	returns(path == 1 ? -EFAULT : 0);
}

static const struct subject load_bytes = { .hook = &hook_socket,
					   .call = { BPF_FUNC_skb_load_bytes,
						     { CONTEXT, SCALAR, BUFFER, SIZE } },
					   .path = load_bytes_path };
PRICE_FROM_1("skb_load_bytes", "Copy from a packet", socket, &load_bytes);

static void option_path(int path)
{
	/* Older kernels know only the first two. */
	static const int options[][2] = {
		{ IPPROTO_TCP, TCP_CONGESTION },
		{ IPPROTO_IP, IP_TOS },
		{ -1, 0 },
		{ SOL_SOCKET, SO_RCVBUF },
		{ IPPROTO_TCP, TCP_KEEPIDLE },
		{ IPPROTO_TCP, TCP_SAVED_SYN },
	};
	int number = path < 6 ? path : 0;

	set_register(2, options[number][0]);
	set_register(3, options[number][1]);
	trial.block->size = path == 6 ? 63 : number ? 4 : 16;
	if (number >= 2)
		returns_between(-ENOPROTOOPT, number == 2 ? -1 : 0);
}

static const struct subject option = { .hook = &hook_sockops,
				       .call = { BPF_FUNC_getsockopt,
						 { CONTEXT, SCALAR, SCALAR, BUFFER, SIZE } },
				       .path = option_path };
PRICE("getsockopt", "Read a socket's option", sockops, &option);

static void flags_path(int path)
{
	set_register(2, BPF_SOCK_OPS_RTT_CB_FLAG);
}

static const struct subject flags = { .hook = &hook_sockops,
				      .call = { BPF_FUNC_sock_ops_cb_flags_set, { CONTEXT } },
				      .path = flags_path };
PRICE("sock_ops_cb_flags_set", "Ask for a socket's callbacks", sockops, &flags);

static void emit_socket(void)
{
	emit(LOAD, R_SAVED, R_CONTEXT, offsetof(struct bpf_sock_ops, sk), 0);
	emit(BPF_JMP | BPF_JNE, R_SAVED, 0, 2, 0);
	emit_light_function();
}

static void pointer(int path)
{
	returns_pointer();
}

static const struct subject tcp = { .hook = &hook_sockops,
				    .call = { BPF_FUNC_tcp_sock, { SAVED }, .before = emit_socket },
				    .path = pointer };
PRICE("tcp_sock", "Get a socket's TCP state", sockops, &tcp);

static void setup_storage(void)
{
	trial.map = make_typed_map(BPF_MAP_TYPE_SK_STORAGE, TYPE_INT, 0, BPF_F_NO_PREALLOC);
}

static void create_path(int path)
{
	set_register(4, BPF_SK_STORAGE_GET_F_CREATE);
	returns_pointer();
}

static void absent_path(int path)
{
	set_register(4, path == 1 ? -1 : 0);
}

#define STORAGE(once_, path_)                                                                  \
	&(const struct subject)                                                                \
	{                                                                                      \
		.hook = &hook_sockops,                                                         \
		.call = { BPF_FUNC_sk_storage_get, { MAP, SAVED, ZERO }, once_, emit_socket }, \
		.setup = setup_storage, .path = path_                                          \
	}

PRICE("sk_storage_get.creates", "Give a socket its storage", sockops, STORAGE(true, create_path));
PRICE("sk_storage_get.absent", "Find that a socket has no storage", sockops,
      STORAGE(false, absent_path));
