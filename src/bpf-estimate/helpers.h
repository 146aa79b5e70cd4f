#ifndef KERNDRIFT_ESTIMATE_HELPERS_H
#define KERNDRIFT_ESTIMATE_HELPERS_H

#include "code.h"

/* Numbers of registers, or zero. A helper that is not `known` may write through any argument. */
struct signature {
	bool known;
	uint8_t written, size; /* the one buffer of the program's that it writes to */
	uint8_t map;	       /* if it takes one */
};

struct signature signature_of(int helper);

#endif
