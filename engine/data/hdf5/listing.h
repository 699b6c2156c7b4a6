/* listing.h: what one group of an HDF5 file holds, and what in it cannot be read. The caller has
 * entered HDF5. */
#ifndef LS_DATA_HDF5_LISTING_H
#define LS_DATA_HDF5_LISTING_H

#include "data/hdf5/contents.h"
#include "data/hdf5/h5.h"

typedef enum {
    LS_ABSENT,
    LS_UNREADABLE, /* a broken link, or what this HDF5 cannot open */
    LS_GROUP,
    LS_ODD, /* a dataset of a type or rank that holds no samples */
    LS_SCALAR_DATASET,
    LS_ARRAY,
} ls_entry_kind;

typedef struct {
    ls_array_facts facts;
    ls_entry_kind kind;
    int64_t bytes;
    bool indirect; /* its elements point to the data, so `bytes` says nothing of that */
    bool is_scale; /* it gives the places along another dataset's axis */
} ls_entry;

typedef struct {
    const char *path;
    hid_t file; /* below 0 for the arrays of another container, which are all in `entries` */
    char group[LS_NAME_BYTES];   /* with a slash at each end */
    char pointed[LS_NAME_BYTES]; /* the dataset that the location named, if it named one */
    ls_entry *entries;           /* the datasets, at any depth */
    int count;
    bool narrowed;         /* to those with a word in their name; no others count */
    bool inputs_are_named; /* and are there */
    ls_apart apart;
    ls_error obstacle; /* why they may not be all there is to choose from; status 0 if they are */
    ls_h5_scope scope;
    ls_pool pool;
    ls_error *err;
} ls_listing;

/* Close it even if this fails. */
int ls_listing_open(ls_listing *list, const ls_location *where, ls_error *err);
/* Lists another group of the open file instead. */
int ls_listing_enter(ls_listing *list, const char *group);
void ls_listing_close(ls_listing *list);

/* `name` starts at the list's group, unless it starts with a slash. `why` is set for
 * LS_UNREADABLE. */
ls_entry_kind ls_look_up(ls_entry *entry, const ls_listing *list, const char *name, ls_error *why);
/* Sets the element, rank and dims of an open dataset or attribute. */
ls_entry_kind ls_describe_holder(ls_entry *entry, hid_t holder);
/* "FILE: CAUSE; it holds ...; REMEDY". */
int ls_refuse_with_list(const ls_listing *list, const char *cause, const char *remedy);

#endif
