/* Uses every name in the installed header. It records BEGIN and END of ten requests. */
#include <kerndrift-trace.h>

#include "app.h"

_Static_assert(KDT_SUBSYSTEMS >= 1024 && KDT_OWN_SUBSYSTEMS >= 960, "fewer subsystems");

int main(int argc, char **argv)
{
	const struct kdt_options options = {
		.dictionary = TRACE_DICTIONARY,
		.to = argv[argc - 1],
		.write = NULL,
		.events_per_cpu = 1024,
		.flush_ms = 1000,
		.flush_percent = 90,
	};

	if (kdt_open(&options) || !kdt_address() || kdt_port() > 0)
		return 1;
	kdt_enable(TRACE_SUBSYS_CHATTER, 0);
	kdt_start_on(TRACE_SUBSYS_APP, TRACE_EVENT_APP_BEGIN);
	kdt_stop_on(TRACE_SUBSYS_APP, TRACE_EVENT_APP_END);
	for (int i = 0; i < 10; i++) {
		KDT_EVENT(APP, BEGIN, i);
		KDT_EVENT(CHATTER, SAID, i);
		kdt_event(TRACE_SUBSYS_APP, TRACE_EVENT_APP_END, i);
	}
	return kdt_flush() || kdt_close();
}
