/* split_check.h: files that one folder or glob takes in, but whose names say they do not go
 * together. */
#ifndef LS_DATA_SPLIT_CHECK_H
#define LS_DATA_SPLIT_CHECK_H

#include "data/catalog.h"

int ls_check_for_mixups(const ls_catalog *catalog, const ls_catalog_request *request,
                        ls_error *err);

#endif
