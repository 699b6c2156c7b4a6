/* libraries.h: the versions of the libraries that read data. */
#ifndef LS_DATA_LIBRARIES_H
#define LS_DATA_LIBRARIES_H

#include "base/text.h"

void ls_append_data_libraries(char *text, size_t size);

#endif
