/* The benchmark behind every command that a plan names. It is in no set, and so is not listed. */
#include "external.h"
#include "registry.h"

const struct benchmark command_benchmark = {
	.name = "command",
	.set = "",
	.summary = "A command of the plan's",
	.revision = 2,
	.external = true,
	.samples = 5,
	.count_samples = 320, /* at most; see counting.h */
	.seconds = 600,
	.sample = time_command,
};
