/* versions.h: the libraries that this process has loaded. */
#ifndef LS_COMMANDS_VERSIONS_H
#define LS_COMMANDS_VERSIONS_H

#include <stddef.h>

/* "Open MPI 4.1.4, HDF5 1.10.8, ...": all but the back ends' own. */
void ls_library_versions(char *text, size_t size);

#endif
