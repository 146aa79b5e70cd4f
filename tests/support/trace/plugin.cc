#include <kerndrift-trace.h>

#include "app.h"

extern "C" int plugin()
{
	kdt_options options = {};

	options.dictionary = TRACE_DICTIONARY;
	options.to = "app.kdt";
	return kdt_open(&options) ? 1 : (KDT_EVENT(APP, STEP, 7), 0);
}
