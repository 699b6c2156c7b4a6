#include "base/embedded.h"

#include <strings.h>

#include "base/text.h"

const ls_embedded *ls_embedded_find(const ls_embedded *table, const char *name) {
    for (; table->name; table++)
        if (!strcasecmp(table->name, name)) return table;
    return NULL;
}

void ls_embedded_names(char *list, size_t size, const ls_embedded *table) {
    *list = 0;
    for (; table->name; table++)
        ls_append(list, size, "%s%s", *list ? ", " : "", table->name);
}
