/* Apache and nginx serving one small page to ab, over loopback, a connection for each request. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../harness/external.h"

#define CONNECTIONS 100
#define PAGE_BYTES 1024

static char url[64];

static int prepare(void)
{
	int port = free_port();

	write_text("index.html", "%*s", PAGE_BYTES, "");
	snprintf(url, sizeof(url), "http://127.0.0.1:%d/index.html", port);
	return port;
}

static void start_nginx(struct run *run)
{
	char *folder = (char *)enter_scratch_folder();
	int port = prepare();

	write_text("nginx.conf",
		   "daemon off; master_process off; pid pid; %s\n"
		   "events { worker_connections 1024; }\n"
		   "http {\n"
		   "  access_log off; sendfile on;\n"
		   "  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;\n"
		   "  uwsgi_temp_path t; scgi_temp_path t;\n"
		   "  server { listen 127.0.0.1:%d; root .; }\n"
		   "}\n",
		   geteuid() ? "" : "user root;", port);
	start_server("nginx",
		     (char *[]){ "nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr", NULL },
		     port);
}

/* Paths reach it as links and arguments, never as text of its config. */
static void start_apache(struct run *run)
{
	char *folder = (char *)enter_scratch_folder();
	int port = prepare();

	check(libc(symlink(programs_folder(), "programs")), "symlink");
	write_text("apache.conf",
		   "LoadFile programs/libgcc_s.so.1\n"
		   "LoadModule mpm_event_module programs/mod_mpm_event.so\n"
		   "LoadModule authz_core_module programs/mod_authz_core.so\n"
		   "Listen 127.0.0.1:%d\nServerName localhost\nDocumentRoot .\nEnableSendfile On\n"
		   "User #65534\nGroup #65534\nPidFile pid\nErrorLog /proc/self/fd/2\n"
		   "DefaultRuntimeDir .\n"
		   "StartServers 4\nServerLimit 4\nThreadsPerChild 32\nMaxRequestWorkers 128\n"
		   "MinSpareThreads 32\nMaxSpareThreads 256\n",
		   port);
	start_server(
		"apache2",
		(char *[]){ "apache2", "-d", folder, "-f", "apache.conf", "-DFOREGROUND", NULL },
		port);
}

/* Zero if there is no such line, which is how ab says that nothing was answered with an error. */
static double figure(const char *output, const char *label)
{
	const char *line = strstr(output, label);

	return line ? strtod(line + strlen(label), NULL) : 0;
}

static void time_requests(struct run *run)
{
	char requests[32], connections[32];
	const char *output;
	double good;

	snprintf(requests, sizeof(requests), "%ld", run->size);
	snprintf(connections, sizeof(connections), "%ld",
		 run->size < CONNECTIONS ? run->size : CONNECTIONS);
	output = time_client(
		run, (char *[]){ "ab", "-q", "-n", requests, "-c", connections, url, NULL });
	good = figure(output, "Complete requests:") - figure(output, "Failed requests:") -
	       figure(output, "Non-2xx responses:") - figure(output, "Write errors:");
	if (figure(output, "Document Length:") != PAGE_BYTES)
		good = 0;
	if (good < (double)run->size)
		fail("only %.0f of %ld requests got the page", good > 0 ? good : 0, run->size);
	report(METRIC_THROUGHPUT, figure(output, "Requests per second:"));
	report(METRIC_LATENCY, figure(output, "Time per request:") * 1e6);
}

#define WEB(server, title, files)                                                                \
	BENCHMARK(.name = #server, .set = "apps", .revision = 2, .external = true,               \
		  .summary = title " under ab, 100 connections",                                 \
		  .programs = "apache2-utils:usr/bin/ab " files, .size = 100000,                 \
		  .count_size = 1000, .size_unit = "requests", .samples = 1, .count_samples = 1, \
		  .seconds = 180, .setup = start_##server, .sample = time_requests)

WEB(apache, "Apache",
    "apache2-bin:usr/sbin/apache2 apache2-bin:usr/lib/apache2/modules/mod_mpm_event.so "
    "apache2-bin:usr/lib/apache2/modules/mod_authz_core.so "
    "libgcc-s1:" LIBRARIES "/libgcc_s.so.1");
WEB(nginx, "nginx", "nginx:usr/sbin/nginx");
