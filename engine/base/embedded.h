/* embedded.h: text files that the build puts into the library (cmake/embed.cmake). */
#ifndef LS_BASE_EMBEDDED_H
#define LS_BASE_EMBEDDED_H

#include <stddef.h>

/* A table of these ends with a NULL name. */
typedef struct {
    const char *name; /* the file's, without its ending */
    const char *text;
} ls_embedded;

/* In any letter case; NULL if there is none. */
const ls_embedded *ls_embedded_find(const ls_embedded *table, const char *name);
void ls_embedded_names(char *list, size_t size, const ls_embedded *table);

#endif
