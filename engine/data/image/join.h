/* join.h: photos whose labels are in a table, which names each one. Never by position. */
#ifndef LS_DATA_IMAGE_JOIN_H
#define LS_DATA_IMAGE_JOIN_H

#include "data/catalog.h"

/* Both are collective. */
/* As ls_catalog_build, but the data may also be a table of paths, or photos with a table. */
int ls_catalog_with_tables(ls_catalog *catalog, lockstep_job *job,
                           const ls_catalog_request *request, ls_pool *pool, ls_error *err);
/* Gives a catalog of photos, built without labels, those of the request's label file. */
int ls_join_labels(ls_catalog *catalog, lockstep_job *job, const ls_catalog_request *request,
                   ls_pool *pool, ls_error *err);

#endif
