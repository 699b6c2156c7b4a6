#include "import/exporters.h"

#define NEWER_CALL                                                                          \
    "torch.onnx.export(model.train(), (x,), \"model.onnx\", dynamo=True, optimize=False,\n" \
    "                    dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))"
#define OLDER_CALL                                                                                \
    "torch.onnx.export(model.train(), (x,), \"model.onnx\", dynamo=False, opset_version=17,\n"    \
    "                    training=torch.onnx.TrainingMode.TRAINING, do_constant_folding=False,\n" \
    "                    input_names=[\"x\"], dynamic_axes={\"x\": {0: \"N\"}})"

bool ls_may_stand_for_weight(const ls_file_tensor *tensor, const ls_file_node *reader) {
    bool per_channel = tensor->stored.count == 1;
    for (int axis = 0; axis < tensor->stored.axes; axis++)
        per_channel |= tensor->stored.shape[axis] == tensor->stored.count;
    return ls_is_of_type(reader, "MatMul") ||
           (per_channel && (ls_is_of_type(reader, "Mul") || ls_is_of_type(reader, "Add") ||
                            ls_is_of_type(reader, "PRelu")));
}

/* The newer exporter always writes a training_mode of 0, and before opset 14 there is none. */
static bool was_in_training(ls_document *document, const ls_file_node *norm) {
    const ls_file_attribute *mode = ls_find_attribute(norm, "training_mode");
    if (norm->source.end) return !ls_came_from(document, norm, "no_training");
    return norm->output_count > 1 || (mode && mode->count && *mode->numbers != 0);
}

/* If all batch norms were in evaluation, so was the model, unless it was exported for training. If
 * some were, those are meant to be. */
static void find_frozen_norms(ls_findings *found, ls_document *document) {
    ls_file_node *nodes = document->graph.nodes, *end = nodes + document->graph.node_count;
    int norms = 0, in_training = 0;
    for (ls_file_node *node = nodes; node < end; node++) {
        if (!node->live || !ls_is_of_type(node, "BatchNormalization") ||
            !ls_input_tensor(document, node, 3))
            continue;
        node->keeps_statistics = !was_in_training(document, node);
        in_training += !node->keeps_statistics;
        norms++;
    }
    if (document->buffers.end) return;
    for (ls_file_node *node = nodes; node < end && !in_training; node++)
        node->keeps_statistics = false;
    bool from_pytorch = !strcmp(document->producer, "pytorch");
    found->in_evaluation |= norms && !in_training && from_pytorch;
    document->moved_statistics = in_training && from_pytorch && !document->signature.end;
}

static void tell(const ls_findings *found, const char *path, const ls_log *log) {
    if (found->in_evaluation)
        ls_say(log, LOCKSTEP_WARNING,
               "%s was exported in evaluation mode, which leaves out any dropout and stochastic "
               "depth, and hides which batch norms are frozen; if that matters, export it as the "
               "manual's onnx.md says",
               path);
    if (found->renamed.count)
        ls_say(log, LOCKSTEP_WARNING,
               "%s has %s under other names than the model's, which load_state_dict will not find "
               "unless it is exported as the manual's onnx.md says: %s",
               path, ls_counted(found->renamed.count, "weight").text, found->renamed.text);
    if (found->missing.count)
        ls_say(log, LOCKSTEP_NOTICE,
               "%s lacks %s of the state_dict, which the model does not use or has under another "
               "name too: %s",
               path, ls_counted(found->missing.count, "tensor").text, found->missing.text);
    if (found->taken_for_buffers.count)
        ls_say(log, LOCKSTEP_NOTICE,
               "%s does not mark its buffers; these are taken for such, and are not trained: %s. "
               "If one is a parameter, rename it or export with dynamo=True",
               path, found->taken_for_buffers.text);
    if (found->taken_for_weights.count)
        ls_say(log, LOCKSTEP_NOTICE,
               "%s does not mark its buffers; if one of these is such, name it in freeze: %s", path,
               found->taken_for_weights.text);
}

int ls_import_sort_tensors(ls_document *document, const ls_log *log) {
    ls_findings found = {0};
    bool is_newer = ls_sort_by_signature(&found, document);
    if (!is_newer) ls_sort_by_names(&found, document);
    find_frozen_norms(&found, document);
    if (found.lost.count)
        ls_wire_refuse(&document->wire,
                       "would train to something else than its model, as the exporter has folded "
                       "%s (%s). With a batch of 2 as x, export it so:\n  %s%s",
                       found.lost_norms ? "its batch norms into the convolutions"
                                        : "parameters into constants",
                       found.lost.text, is_newer ? NEWER_CALL : OLDER_CALL,
                       is_newer ? "" : "\nBefore PyTorch 2.5, leave out dynamo=False");
    LS_TRY(document->wire.status);
    if (log) tell(&found, document->file.path, log);
    return 0;
}
