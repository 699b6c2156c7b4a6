/* blank_end.h: the last images of a stack, or planes of a volume, that were never written although
 * HDF5 has room for them. Only their values tell. */
#ifndef LS_DATA_VOLUME_BLANK_END_H
#define LS_DATA_VOLUME_BLANK_END_H

#include "data/volume/stack.h"

/* A scan may well end in empty planes, so a volume is refused only if its mask has labels there. */
int ls_check_for_blank_end(ls_dataset *dataset, const ls_stack *stack, ls_error *err);

#endif
