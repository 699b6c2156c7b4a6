#include "comm/abort.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arithmetic.h"

/* mpirun takes up to four seconds to end the ranks that it can reach. */
enum { GRACE_SECONDS = 5, LOOKS_PER_SECOND = 10 };

void ls_last_words(const char *format, ...) {
    char line[2048] = "lockstep: error: ";
    size_t used = strlen(line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + used, sizeof line - used - 1, format, arguments);
    va_end(arguments);
    used = strlen(line);
    line[used] = '\n';
    /* Not stdio: a stuck thread may hold its lock. */
    while (write(STDERR_FILENO, line, used + 1) < 0 && errno == EINTR)
        continue;
}

/* Reads the start of a file about the main thread of `process`, or nothing. */
static void read_about(char *text, size_t size, pid_t process, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", (int)process, (int)process, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, size - 1);
    text[ls_max(length, 0)] = '\0';
    if (file >= 0) close(file);
}

static bool is_mpirun(pid_t process) {
    static const char *const names[] = {"mpirun", "mpiexec", "orterun", "prterun"};
    char name[32];
    read_about(name, sizeof name, process, "comm");
    for (int i = 0; i < LS_COUNT(names); i++)
        if (!strncmp(name, names[i], strlen(names[i]))) return true;
    return false;
}

/* After TERM it would only wait again. Its ssh to the lost host goes too, or that would hold open
 * a pipe that the user reads the job's output from. */
static void kill_mpirun(pid_t mpirun) {
    char children[4096], *end;
    read_about(children, sizeof children, mpirun, "children");
    kill(mpirun, SIGKILL);
    long child;
    for (char *at = children; (child = strtol(at, &end, 10)) > 0 && *end == ' '; at = end)
        kill((pid_t)child, SIGKILL);
}

void ls_release_mpirun(void) {
    pid_t mpirun = getppid();
    if (!is_mpirun(mpirun) || _Fork() != 0) return;
    setsid(); /* out of the process group that mpirun kills */
    closefrom(0);
    for (int look = 0; look < GRACE_SECONDS * LOOKS_PER_SECOND; look++) {
        usleep(1000000 / LOOKS_PER_SECOND);
        if (kill(mpirun, 0)) _exit(0);
    }
    kill_mpirun(mpirun);
    _exit(0);
}
