/* sudden_death.c: preloaded, kills the process just before its DIE_AT_RENAME-th rename. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved
__attribute__((visibility("default"))) int rename(const char *from, const char *to) {
    static long renames;
    const char *fatal = getenv("DIE_AT_RENAME");
    if (fatal && ++renames == strtol(fatal, NULL, 10)) (void)raise(SIGKILL);
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
