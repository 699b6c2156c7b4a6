/* recipe.c: refuses a recipe that contradicts itself or its data. */
#include <inttypes.h>
#include <math.h>

#include "data/loader/retouching.h"
#include "data/loader/warp.h"
#include "ir/rewrite.h"
#include "model/last_layer.h"
#include "ops/ops.h"
#include "run/evaluation_room.h"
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

static int check_optimizer(const ls_training_settings *training, ls_error *err) {
    ls_optimizer_kind kind = training->optimizer;
    bool plain = kind == LS_SGD || kind == LS_LARS;
    int betas = training->betas.count;
    if (plain && training->nesterov && training->momentum == 0)
        return LS_REFUSE(err, "nesterov needs a momentum above 0; set one, or remove nesterov");
    if (plain && betas)
        return LS_REFUSE(err, "betas is for adam, adamw, lamb and rmsprop, and this optimizer has "
                              "momentum in its place; remove it");
    if (kind == LS_SGD && training->eps > 0)
        return LS_REFUSE(err, "eps is not for the optimizer sgd; remove it");
    if (betas > 2 || (betas == 1 && kind != LS_RMSPROP))
        return LS_REFUSE(err, "betas has %s; give %s", ls_counted(betas, "number").text,
                         kind == LS_RMSPROP ? "rmsprop's alpha, such as 0.99"
                                            : "two, as in [0.9, 0.999]");
    if (training->eps > 0 && !isnormal((float)training->eps))
        return LS_REFUSE(err, "eps is too small for a 32-bit float; raise it to 1e-37 or more");
    return 0;
}

static int check_use_of_validation(const ls_settings *settings, ls_error *err) {
    const ls_training_settings *training = &settings->training;
    const char *key = training->schedule == LS_PLATEAU ? "schedule=plateau"
                      : training->patience             ? "patience"
                                                       : NULL;
    if (!key || ls_validates(&settings->data)) return 0;
    return LS_REFUSE(err,
                     "%s follows the validation figures, and there is no data for those; add "
                     "validation or validation_split, or remove it",
                     key);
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
    LS_TRY(check_optimizer(training, err));
    LS_TRY(check_use_of_validation(settings, err));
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
    if (form->axes != 2 && augment->erase > 0)
        return LS_REFUSE(err, "erase is for images; remove it");
    if (ls_retouches(augment) && (form->masked || !ls_can_be_retouched(form)))
        return LS_REFUSE(err,
                         "%s is for photos and uint8 images of 1 or 3 channels and 8 bits, without "
                         "masks; remove it",
                         augment->trivial_augment ? "trivial_augment" : "color_jitter");
    return 0;
}

static int check_mixing(const ls_session *session, ls_error *err) {
    const ls_training_settings *training = &session->settings.training;
    const ls_sample_form *form = &session->network.input;
    const char *key = training->mixup > 0 ? "mixup" : "cutmix";
    uint32_t terms = training->loss.terms;
    if (!ls_mixes(training)) return 0;
    if (form->masked || form->stored == LS_I32)
        return LS_REFUSE(err, "%s is not for %s; remove it", key,
                         form->masked ? "masks" : "tokens");
    if (terms & (terms - 1) || terms >= 1U << LS_FOCAL)
        return LS_REFUSE(err, "%s is not for the loss focal, or for a list of losses; remove it",
                         key);
    if (training->cutmix > 0 && form->axes != 1 && form->axes != 2)
        return LS_REFUSE(err, "cutmix is for images and signals; use mixup");
    if (training->batch_size > 1) return 0;
    return LS_REFUSE(err, "%s mixes pairs of a batch's samples; raise batch_size, or remove it",
                     key);
}

int ls_check_best_by(const ls_session *session, ls_error *err) {
    ls_metric_kind asked = session->settings.training.best_by;
    uint32_t metrics = ls_evaluation_room_of(session).metrics;
    if (!session->problem.inference.used || metrics >> asked & 1) return 0;
    char known[128] = "";
    for (ls_metric_kind kind = 0; kind < LS_METRICS; kind++)
        if (metrics >> kind & 1)
            ls_append(known, sizeof known, "%s%s", kind ? ", " : "", ls_metric_names[kind]);
    return LS_REFUSE(err, "best_by=%s is not measured for this loss and data; choose among %s",
                     ls_metric_names[asked], known);
}

int ls_check_train_size(const ls_session *session, ls_error *err) {
    const ls_sample_form *form = &session->network.input;
    int64_t side = session->settings.data.train_size, usual = ls_min(form->shape.h, form->shape.w);
    bool photos = session->training && ls_dataset_describe(session->training)->photos;
    if (form->axes != 2 || form->masked || !(photos || form->stored == LS_U8))
        return LS_REFUSE(err,
                         "train_size is for photos and uint8 images, without masks; remove it");
    if (side <= usual) return 0;
    return LS_REFUSE(err,
                     "train_size (%" PRId64 ") is more than the %" PRId64
                     " pixels that validation sees; lower it, or raise image_size",
                     side, usual);
}

int ls_check_recipe_against_data(const ls_session *session, ls_error *err) {
    const ls_settings *settings = &session->settings;
    const ls_problem *problem = &session->problem;
    LS_TRY(check_class_weights(session, err));
    LS_TRY(check_augmentations(session, err));
    LS_TRY(check_mixing(session, err));
    LS_TRY(check_last_op(session, err));
    if (ls_takes_trust(settings->training.optimizer) && settings->training.weight_decay == 0)
        ls_say(&session->job->log, LOCKSTEP_WARNING,
               "as in timm, lamb and lars adapt only the tensors that decay, so this is plain %s; "
               "set weight_decay",
               settings->training.optimizer == LS_LAMB ? "adam" : "sgd");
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
