/* recipe.c: refuses a recipe that contradicts itself or its data. */
#include <inttypes.h>
#include <math.h>

#include "data/loader/warp.h"
#include "ir/rewrite.h"
#include "model/last_layer.h"
#include "ops/ops.h"
#include "run/sources.h"

int ls_check_sharding(const ls_memory_settings *memory, ls_error *err) {
    const char *on = memory->shard_weights == LS_ON     ? "weights"
                     : memory->shard_gradients == LS_ON ? "gradients"
                                                        : NULL;
    const char *off = memory->shard_optimizer == LS_OFF   ? "optimizer"
                      : memory->shard_gradients == LS_OFF ? "gradients"
                                                          : NULL;
    if (!on || !off) return 0;
    return LS_REFUSE(err, "shard_%s=true implies shard_%s, which is false; set that to auto", on,
                     off);
}

int ls_check_recipe(const ls_settings *settings, ls_error *err) {
    const ls_training_settings *training = &settings->training;
    bool by_class = ls_has_term(training->loss, LS_CROSS_ENTROPY);
    bool takes_weights = by_class || ls_has_term(training->loss, LS_FOCAL) ||
                         (settings->model.dense && ls_has_term(training->loss, LS_BCE));
    if (settings->data.validation.count && settings->data.validation_split > 0)
        return LS_REFUSE(err, "both validation and validation_split are given; remove one");
    if (!by_class && training->label_smoothing > 0)
        return LS_REFUSE(err, "label_smoothing is for the loss cross_entropy; remove it");
    if (!takes_weights && ls_weighs_classes(training))
        return LS_REFUSE(
            err,
            "class_weights is for the loss cross_entropy or focal, and for masks bce; remove it");
    if (training->optimizer == LS_SGD && training->nesterov && training->momentum == 0)
        return LS_REFUSE(err, "nesterov needs a momentum above 0; set one, or remove nesterov");
    if (training->schedule == LS_STEP_DECAY && !training->decay_epochs.count)
        return LS_REFUSE(err, "schedule=step needs decay_epochs, such as [30, 60]");
    if (settings->model.unfreeze_epoch && !settings->model.freeze.count)
        return LS_REFUSE(err, "unfreeze_epoch is given, but nothing is frozen; add freeze");
    return ls_check_sharding(&settings->memory, err);
}

static int check_class_weights(const ls_session *session, ls_error *err) {
    ls_numbers weights = session->settings.training.class_weights.given;
    if (!weights.count) return 0;
    if (weights.count != session->network.outputs)
        return LS_REFUSE(err, "class_weights has %s for %" PRId64 " classes; give one for each",
                         ls_counted(weights.count, "number").text, session->network.outputs);
    const int64_t *counts = session->training ? ls_dataset_class_counts(session->training) : NULL;
    int weighted = 0;
    for (int c = 0; c < weights.count; c++)
        weighted += isnormal((float)weights.items[c]) && (!counts || counts[c]);
    if (weighted == 1 && session->settings.training.loss.answer == LS_ONE_CLASS)
        ls_say(&session->job->log, LOCKSTEP_WARNING,
               "class_weights gives weight to only one class of the training data, so the model "
               "will learn to give that answer to everything");
    if (weighted) return 0;
    return LS_REFUSE(err, "class_weights gives no weight to any class that the training data has, "
                          "so nothing would be learnt; make one of them 1, say");
}

/* A lone value is its own mean, so such a layer would put out its bias, whatever came in. */
static int check_norm_groups(const ls_session *session, int64_t samples, ls_error *err) {
    const ls_settings *settings = &session->settings;
    const ls_graph *graph = &session->network.graph;
    const char *cause = settings->training.batch_size == 1 ? "batch_size=1"
                        : settings->model.norm_group == 1  ? "norm_group=1"
                        : samples == 1                     ? "one training sample"
                                                           : NULL;
    LS_EACH_LIVE_NODE(node, graph) {
        ls_dims y = graph->values[node->output].dims;
        if (!cause || node->op != &ls_op_batchnorm || y.at[0] != LS_BATCH ||
            ls_extent_of(y, 2, y.rank, 1) > 1)
            continue;
        if (session->network.parameters[graph->values[node->inputs[3]].parameter].norm.measured ==
            LS_NEVER_LEARNS)
            continue;
        return LS_REFUSE(err,
                         "layer %s: with %s, batch norm has a single value of each channel, and "
                         "would erase it; raise that to 8 or more, freeze the layer, or use "
                         "groupnorm",
                         node->layer, cause);
    }
    return 0;
}

/* Applied twice, either would keep the model from ever being sure. */
static int check_last_op(const ls_session *session, ls_error *err) {
    const ls_node *last = ls_final_squashing(&session->network.graph);
    if (!last || session->settings.training.loss.answer == LS_REAL_VALUES) return 0;
    return LS_REFUSE(err,
                     "layer %s (%s) is the last, but the loss and predict already apply softmax "
                     "(for bce, sigmoid) to the model's outputs; remove it",
                     last->layer, last->op->name);
}

static int check_augmentations(const ls_session *session, ls_error *err) {
    const ls_augment_settings *augment = &session->settings.data.augment;
    const ls_sample_form *form = &session->network.input;
    ls_size size = ls_size_of(form);
    if (form->axes < 2 && ls_warps(augment))
        return LS_REFUSE(err, "%s is for images and volumes; remove it",
                         augment->vertical_flip ? "vertical_flip"
                         : augment->rotate90    ? "rotate90"
                                                : "rotate");
    if (augment->rotate90 && size.at[LS_HEIGHT] != size.at[LS_WIDTH])
        return LS_REFUSE(
            err, "rotate90 needs the height and width to be equal, and samples are %s; remove it%s",
            ls_size_text(size, form->axes).text, form->masked ? ", or set such a patch" : "");
    if (form->axes == 3 && (augment->cutout || (augment->crop_padding && !form->masked)))
        return LS_REFUSE(err, "%s is not for these volumes; remove it",
                         augment->cutout ? "cutout" : "crop_padding");
    return 0;
}

int ls_check_recipe_against_data(const ls_session *session, ls_error *err) {
    const ls_settings *settings = &session->settings;
    const ls_problem *problem = &session->problem;
    LS_TRY(check_class_weights(session, err));
    LS_TRY(check_augmentations(session, err));
    LS_TRY(check_last_op(session, err));
    if (session->network.unused_count)
        ls_say(&session->job->log, LOCKSTEP_WARNING,
               "the model's scores do not depend on %s, such as %s; those are not trained",
               ls_counted(session->network.unused_count, "parameter").text,
               session->network.first_unused);
    if (!session->training) return check_norm_groups(session, settings->training.batch_size, err);
    int64_t samples = ls_subset_samples(session->training, problem->training.subset);
    if (settings->data.validation_split > 0 &&
        (!samples || !ls_subset_samples(session->training, LS_HELD_OUT_SAMPLES)))
        return LS_REFUSE(err, "validation_split=%g leaves no samples for %s; change it",
                         settings->data.validation_split, samples ? "validation" : "training");
    if (settings->data.drop_last && samples < settings->training.batch_size)
        return LS_REFUSE(
            err, "drop_last leaves nothing of %s with batch_size=%" PRId64 "; lower batch_size",
            ls_counted(samples, "sample").text, settings->training.batch_size);
    return check_norm_groups(session, samples, err);
}
