#include "run/masks.h"

#include <stdlib.h>

#include "data/shape.h"
#include "data/volume/volumes.h"
#include "model/outline.h"
#include "model/unet.h"
#include "run/onnx_model.h"
#include "run/sources.h"

static int agree(const ls_session *session, int status, ls_error *err) {
    return ls_comm_agree(session->job->comm, status, err);
}

static bool continues_parent(const ls_session *session) {
    return session->settings.model.graph.text && !ls_imports_model(session);
}

static bool has_amounts(const ls_session *session) {
    return session->settings.training.loss.answer == LS_REAL_VALUES;
}

static int axes_of_model(const ls_session *session) {
    if (ls_imports_model(session)) return session->onnx.input.rank - 2;
    if (continues_parent(session)) return session->parent.settings.data.shape.count - 1;
    return ls_outline_of(session->settings.model.layers).axes;
}

int ls_model_axes(const ls_session *session) {
    const ls_data_settings *data = &session->settings.data;
    const int said[] = {axes_of_model(session), data->patch.count > 1 ? data->patch.count : 0,
                        data->shape.count - 1, ls_layout_axes(data->layout),
                        data->tile.count > 1 ? data->tile.count : 0};
    for (int i = 0; i < LS_COUNT(said); i++)
        if (said[i] > 0) return said[i];
    return 0;
}

/* ---- What goes with masks ---- */

static const char *key_for_masks(const ls_settings *settings) {
    const ls_data_settings *data = &settings->data;
    return data->patch.count                               ? "patch"
           : data->tile.count                              ? "tile"
           : data->patches_per_epoch                       ? "patches_per_epoch"
           : data->foreground > 0                          ? "foreground"
           : ls_has_term(settings->training.loss, LS_DICE) ? "the loss dice"
                                                           : NULL;
}

static int check_side_counts(const ls_data_settings *data, int axes, ls_error *err) {
    bool bad_patch = data->patch.count > 1 && data->patch.count != axes;
    if (!axes || !(bad_patch || (data->tile.count > 1 && data->tile.count != axes))) return 0;
    return LS_REFUSE(err, "%s has %d numbers, but the model is %d-D; give one for each axis",
                     bad_patch ? "patch" : "tile", (bad_patch ? data->patch : data->tile).count,
                     axes);
}

static int check_for_masks(const ls_session *session, ls_error *err) {
    const ls_data_settings *data = &session->settings.data;
    const char *resizing = data->image_size                 ? "image_size"
                           : data->resize                   ? "resize"
                           : data->augment.resized_crop > 0 ? "resized_crop"
                                                            : NULL;
    if (resizing)
        return LS_REFUSE(err,
                         "%s would resize the masks, which are never interpolated; remove it, "
                         "and set patch for windows of one size",
                         resizing);
    if (data->bad_files == LS_BAD_FILES_SKIP)
        return LS_REFUSE(err, "bad_files=skip is not for images with masks; remove it, and move "
                              "any broken pair away");
    char *end;
    if (data->ignore_label &&
        ((void)strtod(data->ignore_label, &end), *end || !*data->ignore_label))
        return LS_REFUSE(err, "ignore_label is '%.64s', and masks hold numbers; give one, or nan",
                         data->ignore_label);
    return check_side_counts(data, ls_model_axes(session), err);
}

int ls_settle_density(ls_session *session, ls_error *err) {
    ls_model_settings *model = &session->settings.model;
    const char *key = key_for_masks(&session->settings);
    ls_outline outline = ls_outline_of(model->layers);
    ls_sample_form form;
    bool one_pixel =
        ls_form_of_setting(&form, session->settings.data.shape) && ls_pixel_count(&form) == 1;
    model->dense = ls_imports_model(session)   ? ls_onnx_model_is_dense(session)
                   : continues_parent(session) ? session->parent.record.masks.used
                   : model->layers             ? !outline.ends_pixels &&
                                         (key || (ls_answers_each_pixel(outline) && !one_pixel))
                                   : ls_is_unet(model->preset);
    if (model->dense) return check_for_masks(session, err);
    if (!key) return 0;
    return LS_REFUSE(err,
                     "%s is for a model that answers for each pixel, such as preset=unet, and this "
                     "one answers once for a sample; remove it",
                     key);
}

/* ---- Windows ---- */

static int set_sides(ls_numbers *setting, ls_session *session, const ls_sample_form *form,
                     ls_error *err) {
    double *sides;
    LS_TRY(LS_NEW(sides, form->axes, &session->pool, err));
    for (int k = 0; k < form->axes; k++)
        sides[k] = (double)ls_size_of(form).at[LS_SPACE_AXES - form->axes + k];
    *setting = (ls_numbers){sides, form->axes};
    return 0;
}

static void mention_rounding(const ls_session *session, const char *key, ls_size asked,
                             const ls_sample_form *form) {
    if (ls_equal_sizes(asked, ls_size_of(form))) return;
    ls_say(&session->job->log, LOCKSTEP_NOTICE,
           "the model's strides do not divide %s=%s, so it is %s", key,
           ls_size_text(asked, form->axes).text, ls_size_text(ls_size_of(form), form->axes).text);
}

/* A model that takes one size, or was trained on patches, says what they are. */
static int inherit_patch(ls_session *session, const ls_volumes *volumes, ls_error *err) {
    ls_data_settings *data = &session->settings.data;
    ls_sample_form fixed;
    if (data->patch.count || session->resumes) return 0;
    if (continues_parent(session)) data->patch = session->parent.settings.data.patch;
    if (!ls_imports_model(session) || !ls_onnx_model_form(&fixed, session) ||
        (volumes->same_size && ls_equal_sizes(volumes->largest, ls_size_of(&fixed))))
        return 0;
    ls_say(&session->job->log, LOCKSTEP_NOTICE, "the model takes one size, so patch=%s",
           ls_size_text(ls_size_of(&fixed), fixed.axes).text);
    return set_sides(&data->patch, session, &fixed, err);
}

static int check_without_patch(const ls_session *session, ls_error *err) {
    const ls_data_settings *data = &session->settings.data;
    const ls_volumes *volumes = ls_volumes_of(session->training);
    const char *example = volumes->axes == 3   ? "[64,64,64]"
                          : volumes->axes == 2 ? "[128,128]"
                                               : "1024";
    if (!volumes->same_size)
        return LS_REFUSE(
            err, "%s: has %s, which differ in size; train on windows of one size, as with patch=%s",
            data->train.items[0], ls_volumes_text(session->training).text, example);
    if (!data->patches_per_epoch && data->foreground == 0) return 0;
    return LS_REFUSE(err, "%s is for patches; remove it, or add their size, as in patch=%s",
                     data->foreground > 0 ? "foreground" : "patches_per_epoch", example);
}

/* If the model takes no size near it, building it will say why. */
static int settle_window(ls_sample_form *form, ls_session *session, ls_error *err) {
    ls_settings *settings = &session->settings;
    ls_numbers *patch = &settings->data.patch;
    if (patch->count) ls_set_size(form, ls_size_of_setting(*patch, form->axes));
    ls_size asked = ls_size_of(form);
    if (ls_imports_model(session))
        LS_TRY(ls_onnx_model_import(session, form, err));
    else
        (void)ls_round_for_model(form, &settings->model, settings->model.classes);
    if (patch->count) mention_rounding(session, "patch", asked, form);
    if (patch->count) LS_TRY(set_sides(patch, session, form, err));
    return ls_set_shape(session, form, err);
}

int ls_masks_assume(ls_session *session, ls_error *err) {
    ls_settings *settings = &session->settings;
    ls_data_settings *data = &settings->data;
    ls_sample_form form = {{1, 1, 1, 1}, ls_model_axes(session), .depth = 1};
    bool imports = ls_imports_model(session);
    bool sized =
        ls_form_of_setting(&form, data->shape) || (imports && ls_onnx_model_form(&form, session));
    if (!sized && !data->patch.count) {
        ls_append(err->message, sizeof err->message,
                  ". To plan without data, give patch=[D,H,W] or [H,W]");
        return err->status;
    }
    if (!sized)
        form = (ls_sample_form){
            {1, 1, 1, ls_max(form.shape.c, 1)}, form.axes ? form.axes : 2, .depth = 1};
    bool guesses = !sized || !settings->model.classes;
    if (!settings->model.classes)
        settings->model.classes =
            imports && session->onnx.output.at[1] ? session->onnx.output.at[1] : 2;
    form.stored = LS_F32;
    form.masked = true;
    LS_TRY(settle_window(&form, session, err));
    if (guesses)
        ls_say(&session->job->log, LOCKSTEP_NOTICE,
               "without data, this plan is for shape=%s classes=%" PRId64,
               ls_form_shape_text(&form).text, settings->model.classes);
    return 0;
}

/* ---- Training data ---- */

/* Dice and focal take each channel of a mask, or a model's only output, for a yes or no. */
static int settle_answer(ls_session *session, const ls_volumes *volumes, ls_error *err) {
    ls_loss *loss = &session->settings.training.loss;
    int64_t outputs = session->settings.model.classes;
    if (!outputs && ls_imports_model(session)) outputs = session->onnx.output.at[1];
    if (ls_serves_either_answer(*loss) && (volumes->mask_channels > 1 || outputs == 1))
        loss->answer = LS_YES_OR_NO;
    if (session->resumes && session->parent.record.masks.yes) loss->answer = LS_YES_OR_NO;
    if (loss->answer != LS_ONE_CLASS || outputs != 1) return 0;
    return LS_REFUSE(
        err, "the model gives one score for each pixel, and cross_entropy needs one for each "
             "class; set loss=bce or loss=[bce,dice], or classes=2");
}

static int open_files(ls_session *session, bool classes_given, ls_error *err) {
    const ls_data_settings *data = &session->settings.data;
    ls_sample_form expected = {0};
    if (continues_parent(session)) expected = ls_form_of(&session->parent.settings);
    if (ls_imports_model(session)) expected.shape.c = session->onnx.input.at[1];
    if (data->shape.count) expected.shape.c = (int64_t)data->shape.items[0];
    ls_dataset_request request = {data,
                                  data->train,
                                  data->train_labels,
                                  ls_targets_of(&session->settings),
                                  &expected,
                                  .axes = ls_model_axes(session),
                                  .least_axes = ls_is_unet(session->settings.model.preset) ? 2 : 0,
                                  .amounts = has_amounts(session),
                                  .trains = true,
                                  .needs_classes = !classes_given};
    if (request.axes == 1) request.least_axes = 1;
    if (!data->layout) request.guide.layout = session->parent.record.guide.layout;
    LS_TRY(ls_volumes_open(&session->training, session->job, &request, err));
    ls_say(&session->job->log, LOCKSTEP_INFO, "data: %s", ls_volumes_text(session->training).text);
    return 0;
}

int ls_masks_open_training(ls_session *session, bool classes_given, ls_error *err) {
    ls_settings *settings = &session->settings;
    const ls_data_settings *data = &settings->data;
    LS_TRY(ls_read_parent(session, err));
    LS_TRY(open_files(session, classes_given, err));
    ls_dataset *dataset = session->training;
    const ls_volumes *volumes = ls_volumes_of(dataset);
    const ls_dataset_facts *facts = ls_dataset_describe(dataset);
    int status = inherit_patch(session, volumes, err);
    if (!status && !data->patch.count) status = check_without_patch(session, err);
    if (!status) status = settle_answer(session, volumes, err);
    if (!status && data->validation_split > 0 && facts->samples == 1)
        status = LS_REFUSE(err,
                           "%s: is one sample, and validation_split holds out whole ones; name "
                           "other data with validation=",
                           data->train.items[0]);
    LS_TRY(agree(session, status, err));

    ls_split split =
        ls_plain_split(data->validation_split, settings->training.seed, facts->samples);
    ls_dataset_adopt_split(dataset, &split);
    ls_answer_kind answer = settings->training.loss.answer;
    int64_t declared = classes_given || !continues_parent(session) ? settings->model.classes : 0;
    LS_TRY(ls_volumes_find_classes(&session->classes, dataset, answer, declared, err));
    settings->model.classes = answer == LS_ONE_CLASS ? session->classes.count : facts->form.values;
    ls_say(&session->job->log, LOCKSTEP_INFO, "masks: %" PRId64 " %s, from %s%s",
           settings->model.classes, answer == LS_ONE_CLASS ? "classes" : "for each pixel",
           ls_first_mask_name(dataset).text, volumes->count > 1 ? " ..." : "");
    session->record = (ls_data_record){true,
                                       facts->guide,
                                       .gaps = facts->gaps,
                                       .split = split,
                                       .label_digest = facts->label_digest,
                                       .masks = volumes->masks};

    ls_sample_form form = facts->form;
    LS_TRY(settle_window(&form, session, err));
    ls_volumes_set_window(dataset, ls_size_of(&form), data->patch.count);
    session->problem.training = (ls_source){
        dataset, data->validation_split > 0 ? LS_KEPT_SAMPLES : LS_ALL_SAMPLES, form, true};
    return 0;
}

/* ---- Tiles ---- */

int ls_masks_open_inference(ls_session *session, const ls_dataset_request *request, ls_error *err) {
    ls_dataset_request own = *request;
    own.axes = session->network.input.axes;
    own.amounts = has_amounts(session);
    LS_TRY(agree(session, check_for_masks(session, err), err));
    int status = ls_volumes_open(&session->inference, session->job, &own, err);
    if (status) {
        ls_dataset_close(session->inference);
        session->inference = NULL;
        return status;
    }
    session->problem.inference =
        (ls_source){session->inference, LS_ALL_SAMPLES, session->network.input, true};
    if (request->targets)
        LS_TRY(ls_volumes_adopt_classes(session->inference, session->settings.training.loss.answer,
                                        &session->classes, session->network.outputs, err));
    return ls_masks_settle_tile(session, err);
}

static bool takes_one_size(const ls_network *network) {
    ls_sample_form larger = network->input;
    larger.shape.w++;
    return !ls_round_for_network(&larger, network);
}

/* Samples of several sizes get the training size, so that none's answer depends on the others. */
static int settle_tile(ls_session *session, ls_error *err) {
    const ls_data_settings *data = &session->settings.data;
    const ls_volumes *volumes = ls_volumes_of(session->problem.inference.dataset);
    ls_sample_form *form = &session->problem.inference.form;
    ls_numbers sides = data->tile.count ? data->tile : data->patch;
    ls_size trained = ls_size_of(form), asked = trained;
    LS_TRY(check_side_counts(data, form->axes, err));
    if (volumes && volumes->same_size) asked = volumes->largest;
    if (sides.count) asked = ls_size_of_setting(sides, form->axes);
    form->masked = false;
    ls_set_size(form, asked);
    bool taken = ls_round_for_network(form, &session->network);
    if (!ls_equal_sizes(asked, ls_size_of(form)) && takes_one_size(&session->network))
        taken = false;
    if (!taken && sides.count)
        return LS_REFUSE(
            err, "the model does not take tiles of %s; set tile=%s, the size that it was made for",
            ls_size_text(asked, form->axes).text, ls_size_text(trained, form->axes).text);
    if (!taken) ls_set_size(form, trained);
    if (sides.count) mention_rounding(session, "tile", asked, form);
    return ls_network_set_tile(&session->network, form, err);
}

int ls_masks_settle_tile(ls_session *session, ls_error *err) {
    return agree(session, settle_tile(session, err), err);
}
