/* libraries.h: the versions of the libraries that read data. */
#ifndef LS_DATA_LIBRARIES_H
#define LS_DATA_LIBRARIES_H

#include "base/text.h"

ls_phrase ls_data_libraries(void);

#endif
