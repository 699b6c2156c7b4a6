/* slow_disk.c: preloaded, it makes the sync of a checkpoint or of metrics.jsonl take seconds. */
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int sync_slowly(int file) {
    char link[32], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) > 0 &&
        (strstr(path, "/checkpoint.") || strstr(path, "/metrics."))) {
        fputs("syncing slowly\n", stderr);
        sleep(3);
    }
    return (int)syscall(SYS_fsync, file);
}

int fsync(int fd) {
    return sync_slowly(fd);
}

int fdatasync(int fildes) {
    return sync_slowly(fildes);
}
