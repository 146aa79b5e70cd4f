/* Unloads the plugin straight after an event, and lives on through a signal and a fork. */
#include <dlfcn.h>
#include <signal.h>
#include <unistd.h>

static void on_signal(int signal)
{
}

int main(void)
{
	void *plugin = dlopen("./plugin.so", RTLD_NOW);

	signal(SIGUSR1, on_signal);
	if (!plugin || ((int (*)(void))dlsym(plugin, "plugin"))() ||
	    ((int (*)(void))dlsym(plugin, "kdt_close"))() || dlclose(plugin))
		return 1;
	return raise(SIGUSR1) || fork() < 0;
}
