/* import.h: an ONNX file into a model's graph and its starting weights. None is collective.
 *
 * document.h reads the file. The steps here follow in this order, and tell their failures in the
 * `err` that it was opened with.
 */
#ifndef LS_IMPORT_IMPORT_H
#define LS_IMPORT_IMPORT_H

#include "base/log.h"
#include "import/document.h"

/* ---- survey.c ---- */

/* Refuses a graph that is not sound, and marks the nodes that its first output depends on. */
int ls_import_survey(ls_document *document);
/* Refuses a model for its opset, its inputs, or its operators, all of which it lists. */
int ls_import_check_support(ls_document *document);

/* ---- exporters.c ---- */

/* Settles which initializers are weights, buffers and constants, and refuses an export that no
 * longer is its model. `log` may be NULL. */
int ls_import_sort_tensors(ls_document *document, const ls_log *log);

/* ---- import.c ---- */

/* All of the above. Close the document even if this fails. */
int ls_import_open(ls_document *document, const char *path, const ls_log *log, ls_error *err);
/* The dims of its input, with 0 for an axis of any size. */
ls_dims ls_import_input(const ls_document *document);
ls_dims ls_import_output(const ls_document *document); /* its rank is -1 if the file does not say */

typedef struct {
    const char *graph; /* as JSON */
    ls_dims scores;
    bool gives_probabilities;
} ls_imported;

/* For an input of these dims. The text belongs to `pool`. */
int ls_import_graph(ls_imported *imported, ls_document *document, ls_dims input, ls_pool *pool);
/* The same, for a model that answers for each pixel. Its graph refuses any size at which it would
 * not be the file's. */
int ls_import_for_tiles(ls_imported *imported, ls_document *document, ls_dims input, ls_pool *pool);
/* Only tries it. */
bool ls_import_scores(ls_dims *scores, ls_document *document, ls_dims input);
/* Hands its files over, with the tensors that the latest graph has as parameters. */
int ls_import_weights(ls_tensor_file *weights, ls_document *document);

/* ---- sizing.c ---- */

/* Finds the dims of its scores for a usual input, as the file may not say. They are [N, classes]
 * unless it answers for each pixel, and have 0 for what is not known. `for_masks` decides in doubt.
 */
int ls_import_find_output(ls_dims *output, ls_document *document, bool for_masks,
                          const ls_log *log);

#endif
