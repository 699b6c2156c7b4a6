/* exporters.h: what the files that know the habits of exporters share. */
#ifndef LS_IMPORT_EXPORTERS_H
#define LS_IMPORT_EXPORTERS_H

#include <string.h>

#include "import/import.h"

/* What is found wrong with an export. */
typedef struct {
    ls_name_list lost;    /* parameters that were computed into others */
    ls_name_list renamed; /* weights that train as they should, under other names */
    ls_name_list missing; /* of the state_dict, but not used under that name */
    ls_name_list taken_for_weights, taken_for_buffers;
    bool lost_norms, in_evaluation;
} ls_findings;

static inline ls_file_tensor *ls_input_tensor(const ls_document *document, const ls_file_node *node,
                                              int k) {
    return document->names[ls_node_input(node, k)].tensor;
}

static inline bool ls_is_of_type(const ls_file_node *node, const char *type) {
    return !strcmp(node->type, type);
}

/* ---- exporters.c ---- */

/* Whether a tensor that an exporter computed from a parameter is just that, rearranged. */
bool ls_may_stand_for_weight(const ls_file_tensor *tensor, const ls_file_node *reader);

/* ---- signature.c ---- */

/* For PyTorch's newer exporter, which says what each tensor is. False if the file does not. */
bool ls_sort_by_signature(ls_findings *findings, ls_document *document);

/* ---- guessing.c ---- */

void ls_sort_by_names(ls_findings *findings, ls_document *document);

#endif
