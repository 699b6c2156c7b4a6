/* head.h: what a network keeps of the last layer of its starting weights. */
#ifndef LS_CHECKPOINT_HEAD_H
#define LS_CHECKPOINT_HEAD_H

#include "checkpoint/safetensors.h"
#include "graph/network.h"

typedef struct {
    int fresh;         /* the first parameter that starts fresh, or their count if none does */
    char notice[1024]; /* for the user; it may be empty */
} ls_head;

/* Marks the layer's tensors as left out, or gives them the rows that the classes' names ask for. */
int ls_fit_head(ls_head *head, ls_tensor_file *file, const ls_network *network,
                const ls_classes *classes, ls_error *err);

#endif
