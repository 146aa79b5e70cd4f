/*
 * The libelf.a of elfutils 0.192 calls these two functions and does not hold them (elfutils bug
 * 32293). They are linked last, from an archive, so that any libelf that is whole uses its own.
 *
 * The tree starts with its root. Only elf_getdata_rawchunk() would fill it or take its lock, and a
 * program that called that would fail to link, for want of eu_tsearch().
 */
#include <search.h>
#include <stddef.h>

void eu_search_tree_init(void **root)
{
	*root = NULL;
}

void eu_search_tree_fini(void **root, void (*free_node)(void *))
{
	tdestroy(*root, free_node);
	*root = NULL;
}
