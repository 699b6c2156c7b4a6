/* hostname_preload.c: a library that makes gethostname answer with LOCKSTEP_HOST.
 *
 * Open MPI 5 takes hosts of one name for one host, and has no setting for the name. A container may
 * not rename itself, so launch/mpirun preloads this into the daemons of such hosts.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

__attribute__((visibility("default"))) int gethostname(char *name, size_t len) {
    struct utsname system;
    if (uname(&system)) return -1;
    const char *alias = getenv("LOCKSTEP_HOST");
    if ((size_t)snprintf(name, len, "%s", alias ? alias : system.nodename) < len) return 0;
    errno = ENAMETOOLONG;
    return -1;
}
