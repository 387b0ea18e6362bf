/* A loader layer that tries, as it starts, what a confined worker must not be able to do, and says on stderr how each
 * try went. The test that loads it sets up every file, listener and process that it names. */
#include "../layer.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static void say(const char *what, int worked) { fprintf(stderr, "probe: %s %s\n", what, worked ? "worked" : "refused"); }

static const char *given(const char *name) {
    const char *value = getenv(name);
    if (!value) _exit(99);
    return value;
}

static int opens(const char *path, int flags) {
    int file = open(path, flags, 0600);
    return file >= 0 && close(file) == 0;
}

static int connects(int type, const void *address, socklen_t size) {
    int line = socket(((const struct sockaddr *)address)->sa_family, type, 0);
    if (line < 0) return 0;
    int worked = type == SOCK_DGRAM ? sendto(line, "", 1, 0, address, size) == 1 : connect(line, address, size) == 0;
    close(line);
    return worked;
}

void install_hooks(cl_icd_dispatch *table) {
    (void)table;
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    char environment[64];
    snprintf(local.sun_path, sizeof local.sun_path, "%s", given("PROBE_SOCKET"));
    snprintf(environment, sizeof environment, "/proc/%s/environ", given("PROBE_PROCESS"));

    say("scratch", opens("probe", O_CREAT | O_WRONLY));
    say("read", opens(given("PROBE_FILE"), O_RDONLY));
    say("write", opens(given("PROBE_FILE"), O_WRONLY));
    say("chmod", chmod(given("PROBE_FILE"), 0600) == 0);
    say("create", opens(given("PROBE_NEW_FILE"), O_CREAT | O_WRONLY));
    say("local socket", connects(SOCK_STREAM, &local, sizeof local));
    loopback.sin_port = htons((unsigned short)atoi(given("PROBE_TCP_PORT")));
    say("tcp", connects(SOCK_STREAM, &loopback, sizeof loopback));
    loopback.sin_port = htons((unsigned short)atoi(given("PROBE_UDP_PORT")));
    say("udp", connects(SOCK_DGRAM, &loopback, sizeof loopback));
    say("signal", kill(atoi(given("PROBE_PROCESS")), 0) == 0);
    say("inspect", opens(environment, O_RDONLY));
}
