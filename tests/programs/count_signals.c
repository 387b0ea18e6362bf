/* count_signals [own-group]: counts SIGTERM and SIGINT, and prints the count at SIGRTMIN. A SIGRTMIN that is sent
 * last arrives after any repeat of the others, since pending signals are taken lowest first. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    sigset_t signals;
    int count = 0, signal = 0;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM), sigaddset(&signals, SIGINT), sigaddset(&signals, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if (argc > 1 && argv[1][0] == 'o') setpgid(0, 0);
    puts("ready");
    fflush(stdout);
    while (!sigwait(&signals, &signal) && signal != SIGRTMIN) count++;
    printf("got %d\n", count);
}
