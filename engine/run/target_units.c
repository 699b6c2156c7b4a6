#include "run/target_units.h"

#include "model/adapt.h"
#include "model/last_layer.h"

static int resolve(ls_session *session, ls_error *err) {
    const ls_model_settings *model = &session->settings.model;
    ls_switch *setting = &session->settings.training.scale_targets;
    bool real = session->settings.training.loss.answer == LS_REAL_VALUES;
    bool usual = session->has_parent ? session->parent.settings.training.scale_targets == LS_ON
                                     : !model->weights && !model->onnx;
    bool wanted = *setting == LS_ON || (*setting == LS_AUTO && usual);
    bool scales = wanted && real && ls_give_units_to_last_layer(&session->network);
    if (*setting == LS_ON && !real)
        return LS_REFUSE(err, "scale_targets is for the losses mse, l1 and huber; remove it");
    if (*setting == LS_ON && !scales)
        return LS_REFUSE(err, "scale_targets needs a model that ends in a linear layer or a "
                              "convolution with a bias, which takes up the scale; remove it");
    if (wanted && real && !scales)
        ls_say(&session->job->log, LOCKSTEP_NOTICE,
               "the targets are not standardized, since the model does not end in a linear layer "
               "or a convolution with a bias");
    if (real) *setting = scales ? LS_ON : LS_OFF;
    return 0;
}

int ls_settle_target_units(ls_session *session, ls_error *err) {
    LS_TRY(resolve(session, err));
    if (session->settings.training.scale_targets != LS_ON || !session->training) return 0;
    const ls_target_sums *sums = &ls_dataset_describe(session->training)->target_sums;
    int64_t outputs = session->network.outputs;
    ls_target_scale *scales;
    LS_TRY(LS_NEW(scales, outputs, &session->pool, err));
    for (int64_t c = 0; c < outputs; c++)
        scales[c] = ls_scale_of_target(sums, c, outputs);
    session->problem.target_scales = scales;
    session->problem.result_bytes += outputs * LS_SIZEOF(*scales);
    return 0;
}

int ls_check_starting_units(ls_session *session, ls_error *err) {
    const double most_deviations = 100;
    const ls_network *network = &session->network;
    for (const ls_parameter *bias = network->parameters;
         bias < network->parameters + network->parameter_count; bias++) {
        if (bias->units != LS_OUTPUT_BIAS) continue;
        const ls_stored_tensor *tensor = ls_find_match(&session->weights, bias->name, bias);
        if (!tensor) return 0;
        float values[LS_MOST_TARGET_SCALES] = {0};
        ls_span span = {0, ls_min(bias->count, LS_COUNT(values))};
        LS_TRY(ls_read_adapted(values, &session->weights, tensor, bias, span, err));
        for (int64_t c = 0; c < span.end; c++) {
            ls_target_scale scale = session->problem.target_scales[c];
            session->problem.renews_last_layer |=
                fabs((double)values[c] - scale.mean) > most_deviations * scale.deviation;
        }
    }
    if (session->problem.renews_last_layer)
        ls_say(&session->job->log, LOCKSTEP_NOTICE,
               "the last layer starts fresh, as its answers are in other units than these targets");
    return 0;
}

/* A weight is scaled, and a bias shifted too. */
static ls_target_scale scale_at(const ls_problem *problem, const ls_parameter *parameter,
                                int64_t i) {
    ls_target_scale scale =
        problem->target_scales[i / (parameter->count / problem->network->outputs)];
    if (parameter->units == LS_OUTPUT_WEIGHT) scale.mean = 0;
    return scale;
}

static float in_data_units(float value, ls_target_scale scale) {
    return (float)((double)value * scale.deviation + scale.mean);
}

void ls_to_data_units(float *values, const ls_problem *problem, const ls_parameter *parameter,
                      ls_span span) {
    for (int64_t i = span.first; parameter->units && i < span.end; i++, values++)
        *values = in_data_units(*values, scale_at(problem, parameter, i));
}

void ls_to_standard_units(float *values, const ls_problem *problem, const ls_parameter *parameter,
                          ls_span span) {
    for (int64_t i = span.first; parameter->units && i < span.end; i++, values++) {
        ls_target_scale scale = scale_at(problem, parameter, i);
        *values = (float)(((double)*values - scale.mean) / scale.deviation);
    }
}

void ls_scores_to_data_units(float *scores, int64_t count, const ls_problem *problem) {
    for (int64_t i = 0; problem->target_scales && i < count; i++)
        scores[i] = in_data_units(scores[i], problem->target_scales[i % problem->network->outputs]);
}
