/* The harness's end of kerndrift/mark.h: the memory in which another program leaves its samples. */
#ifndef KERNDRIFT_BOARD_H
#define KERNDRIFT_BOARD_H

#define KERNDRIFT_ONLY_THE_BOARD_
#include "../mark.h"
#include "child.h"

typedef volatile struct kerndrift_board_ board_t;

/* Also returns the program's variables, of which the last now says where the board is. */
board_t *board_make(const struct run *run, unsigned int room, char ***variables);
/* Empty it, for samples that only warm up and then samples to keep. */
void board_clear(board_t *board, unsigned int skip, unsigned int room);
/* In the ticks of the harness's clock. */
uint64_t board_sample(const board_t *board, unsigned int number);

#endif
