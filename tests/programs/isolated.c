/* Apps that run in a sandbox, or that cut themselves off from the rest of the machine. */
#include "cases.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { NOBODY = 65534 };

static void *ask(void *unused) {
    cl_uint count;
    CHECK(clGetPlatformIDs(0, NULL, &count));
    return unused;
}

static void ask_on_new_thread(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, ask, NULL)) exit(1);
    pthread_join(thread, NULL);
}

/* Also prints what a capture must leave as it is: the open descriptors, and a variable of the sandbox's. */
static void plain(void) {
    start();
    bump_and_show();
    for (int descriptor = 0; descriptor < 256; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0) printf("descriptor %d\n", descriptor);
    printf("GREETING %s\n", getenv("GREETING") ?: "is not set");
}

static void asks(void) { ask(NULL); }

static void asks_later(void) {
    for (int tenths = 0; tenths < 100 && access("go", F_OK); tenths++) usleep(100000);
    ask(NULL);
}

static void is_killed(void) {
    plain();
    fflush(stdout);
    raise(SIGKILL);
}

/* Its kernel lies in included files: one by an absolute path, and one in the working directory. */
static void includes(void) {
    open_device();
    use_program(build_program("#include \"/mnt/factor.h\"\n#include \"kernel.h\"\n", "-I ."));
    bump_and_show();
}

static void become_nobody(void) {
    if (setgid(NOBODY) || setuid(NOBODY)) exit(1);
}

static void in_forked_child(void (*work)(void)) {
    int status;
    if (!fork()) work(), _exit(7);
    if (wait(&status) < 0 || WEXITSTATUS(status) != 7) exit(1);
}

static void changes_user_first(void) {
    become_nobody();
    plain();
}

static void changes_user_later(void) {
    plain();
    become_nobody();
    ask_on_new_thread();
    in_forked_child(asks);
}

/* Run in a network namespace of its own, it has no way left to the recorder's sockets. */
static void changes_root(void) {
    plain();
    mkdir("empty", 0700);
    if (chroot("empty") || chdir("/")) exit(1);
    ask_on_new_thread();
    in_forked_child(asks);
}

/* It has no way left to the recorder by its first call. Nor does it find a driver, which does not matter. */
static void locks_itself_in_first(void) {
    cl_uint count;
    mkdir("empty", 0700);
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) || chroot("empty") || chdir("/")) exit(1);
    clGetPlatformIDs(0, NULL, &count);
}

/* Starts `./app asks` without any variables, through the function that START names. */
static void starts_another(void) {
    const char *how = strdup(getenv("START"));
    char *arguments[] = {"./app", "asks", NULL}, *variables[] = {NULL};
    if (!strcmp(how, "execle")) execle("./app", "./app", "asks", NULL, variables);
    if (!strcmp(how, "fexecve")) fexecve(open("./app", O_RDONLY), arguments, variables);
    clearenv();
    if (!strcmp(how, "execl")) execl("./app", "./app", "asks", NULL);
    if (!strcmp(how, "execlp")) execlp("./app", "./app", "asks", NULL);
    if (!strcmp(how, "system")) exit(system("./app asks") != 0);
    exit(strcmp(how, "popen") || pclose(popen("./app asks", "r")));
}

/* More arguments than fit in registers, first for a program that does not exist. */
static void lists_arguments(void) {
    char *variables[] = {"GREETING=hello", NULL};
    const int result = execl("/no/such/program", "1", "2", "3", "4", "5", "6", "7", "8", "9", NULL);
    printf("%d %m\n", result);
    fflush(stdout);
    execle("/bin/sh", "sh", "-c", "echo $GREETING $*", "sh", "1", "2", "3", "4", "5", "6", NULL, variables);
}

/* Outlives the capture, and then starts programs in two ways. */
static void starts_programs_later(void) {
    while (access("go", F_OK)) usleep(5000);
    if (!fork()) execl("/bin/echo", "echo", "first", NULL);
    wait(NULL);
    exit(system("echo second; touch finished") != 0);
}

static unsigned long address_space(void) {
    unsigned long pages = 0;
    FILE *sizes = fopen("/proc/self/statm", "r");
    if (!sizes || fscanf(sizes, "%lu", &pages) != 1) exit(1);
    fclose(sizes);
    return pages * (unsigned long)getpagesize();
}

static void measures_itself(void) {
    ask(NULL);
    printf("%lu\n", address_space());
}

static atomic_int is_limited;
static void *ask_when_limited(void *unused) {
    free(strdup("The thread gets its heap while it can."));
    is_limited = -1;
    while (is_limited < 0) usleep(1000);
    return ask(unused);
}

static void limit_address_space(void) {
    if (setrlimit(RLIMIT_AS, &(struct rlimit){address_space() + (64 << 10), RLIM_INFINITY})) exit(1);
}

/* A second thread makes its first call when there is no address space left. */
static void runs_out_of_address_space(void) {
    pthread_t thread;
    plain();
    pthread_create(&thread, NULL, ask_when_limited, NULL);
    await(&is_limited);
    limit_address_space();
    is_limited = 1;
    pthread_join(thread, NULL);
    puts("finished");
}

/* The heap has no room for a copy of the source, which the driver refuses unread. */
static void fills_its_heap(void) {
    static char source[300 << 10];
    static void *volatile taken;
    const char *text = memset(source, ' ', sizeof source - 1);
    cl_int status;
    plain();
    limit_address_space();
    do taken = malloc(100 << 10);
    while (taken);
    clCreateProgramWithSource(NULL, 1, &text, NULL, &status);
    printf("%d\n", status);
}

/* Sends more than the shared memory holds, once the file `go` exists. */
static void pauses(void) {
    start();
    puts("ready");
    fflush(stdout);
    while (access("go", F_OK)) usleep(5000);
    for (int call = 0; call < 200000; call++) ask(NULL);
    close(creat("finished", 0600));
}

MAIN(CASE(plain), CASE(asks), CASE(asks_later), CASE(is_killed), CASE(includes), CASE(changes_user_first),
     CASE(changes_user_later), CASE(changes_root), CASE(measures_itself), CASE(runs_out_of_address_space),
     CASE(fills_its_heap), CASE(pauses), CASE(locks_itself_in_first), CASE(starts_another),
     CASE(lists_arguments), CASE(starts_programs_later))
