/* head.h: what a network keeps of the last layer of its starting weights. */
#ifndef LS_MODEL_HEAD_H
#define LS_MODEL_HEAD_H

#include "model/network.h"
#include "model/safetensors.h"

typedef struct {
    bool fresh;
    char notice[1024]; /* for the user; it may be empty */
} ls_head;

/* Marks the layer's tensors as left out, or gives them the rows that the classes' names ask for. */
int ls_fit_head(ls_head *head, ls_tensor_file *file, const ls_network *network,
                const ls_classes *classes, ls_error *err);

#endif
