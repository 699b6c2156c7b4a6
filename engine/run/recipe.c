/* recipe.c: refuses a recipe that contradicts itself or its data. */
#include <inttypes.h>

#include "run/sources.h"

int ls_check_recipe(const ls_settings *settings, ls_error *err) {
    const ls_training_settings *training = &settings->training;
    bool weighted = training->class_weights.balanced || training->class_weights.given.count;
    if (settings->data.validation.count && settings->data.validation_split > 0)
        return LS_REFUSE(err, "both validation and validation_split are given; remove one");
    if (training->loss != LS_CROSS_ENTROPY && (weighted || training->label_smoothing > 0))
        return LS_REFUSE(err, "%s is for the loss cross_entropy; remove it",
                         weighted ? "class_weights" : "label_smoothing");
    if (training->optimizer == LS_SGD && training->nesterov && training->momentum == 0)
        return LS_REFUSE(err, "nesterov needs a momentum above 0; set one, or remove nesterov");
    if (training->schedule == LS_STEP_DECAY && !training->decay_epochs.count)
        return LS_REFUSE(err, "schedule=step needs decay_epochs, such as [30, 60]");
    if (settings->model.unfreeze_epoch && !settings->model.freeze.count)
        return LS_REFUSE(err, "unfreeze_epoch is given, but nothing is frozen; add freeze");
    return 0;
}

int ls_check_recipe_against_data(const ls_session *session, ls_error *err) {
    const ls_settings *settings = &session->settings;
    const ls_problem *problem = &session->problem;
    ls_numbers weights = settings->training.class_weights.given;
    if (weights.count && weights.count != session->network.outputs)
        return LS_REFUSE(err, "class_weights has %s for %" PRId64 " classes; give one for each",
                         ls_counted(weights.count, "number").text, session->network.outputs);
    if (!session->training) return 0;
    int64_t samples = ls_subset_samples(session->training, problem->training.subset);
    if (settings->data.validation_split > 0 &&
        (!samples || !ls_subset_samples(session->training, LS_HELD_OUT_SAMPLES)))
        return LS_REFUSE(err, "validation_split=%g leaves no samples for %s; change it",
                         settings->data.validation_split, samples ? "validation" : "training");
    if (settings->data.drop_last && samples < settings->training.batch_size)
        return LS_REFUSE(
            err, "drop_last leaves nothing of %s with batch_size=%" PRId64 "; lower batch_size",
            ls_counted(samples, "sample").text, settings->training.batch_size);
    return 0;
}
