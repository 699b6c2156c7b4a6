/* sources.c: opens the data of a session that trains, and builds the network that fits it. */
#include "run/sources.h"

#include <inttypes.h>
#include <strings.h>

#include "data/pack/stage.h"
#include "data/room.h"
#include "data/volume/roles.h"
#include "model/groups.h"
#include "model/unet.h"
#include "run/evaluation_room.h"
#include "run/host_cap.h"
#include "run/masks.h"
#include "run/onnx_model.h"
#include "run/target_units.h"
#include "run/tokens.h"
#include "run/weights.h"

static int agree(const ls_session *session, int status, ls_error *err) {
    return ls_comm_agree(session->job->comm, status, err);
}

static ls_source source_of(const ls_dataset *dataset, ls_subset subset) {
    const ls_dataset_facts *facts = ls_dataset_describe(dataset);
    ls_source source = {dataset, subset, facts->form, .used = true};
    source.form.vocabulary = ls_max(facts->vocabulary.count, facts->greatest_token + 1);
    return source;
}

static int check_targets(const ls_session *session, ls_dataset *dataset, ls_error *err) {
    return ls_dataset_check_targets(dataset, session->settings.training.loss.answer == LS_YES_OR_NO,
                                    err);
}

int ls_open_inference(ls_session *session, lockstep_strings files, ls_targets targets,
                      ls_guide guide, ls_error *err) {
    const ls_data_settings *data = &session->settings.data;
    const ls_sample_form *form = &session->network.input;
    guide.insists = true;
    guide.elements = form->stored == LS_I32 ? 0 : ls_sample_elements(form->shape);
    ls_dataset_request request = {data,
                                  files,
                                  data->validation_labels,
                                  targets,
                                  .expected = form,
                                  .columns = session->columns,
                                  .guide = guide,
                                  .whole = session->record.whole};
    if (form->masked) return ls_masks_open_inference(session, &request, err);
    LS_TRY(ls_tokens_ask_for_inference(&request, session, err));
    LS_TRY(ls_dataset_open_any(&session->inference, session->job, &request, err));
    LS_TRY(ls_tokens_check_inference(session, err));
    session->problem.inference = source_of(session->inference, LS_ALL_SAMPLES);
    if (targets == LS_CLASS_TARGETS)
        return ls_dataset_adopt_classes(session->inference, &session->classes, err);
    int64_t values = session->problem.inference.form.values;
    if (targets == LS_NO_TARGETS) return 0;
    if (values == session->network.outputs) return check_targets(session, session->inference, err);
    return agree(session,
                 LS_REFUSE(err, "%s has %s for each sample, but the model gives %" PRId64,
                           files.items[0], ls_counted(values, "target").text,
                           session->network.outputs),
                 err);
}

/* ---- Training ---- */

int ls_set_shape(ls_session *session, const ls_sample_form *form, ls_error *err) {
    double *shape;
    ls_dims dims =
        ls_input_dims(&(ls_sample_form){form->shape, form->axes, LS_F32, .depth = form->depth});
    LS_TRY(LS_NEW(shape, form->axes + 1, &session->pool, err));
    for (int k = 0; k <= form->axes; k++)
        shape[k] = (double)dims.at[1 + k];
    session->settings.data.shape = (ls_numbers){shape, form->axes + 1};
    return 0;
}

static bool has_colour_filters(const ls_tensor_file *file) {
    for (int i = 0; i < file->tensor_count; i++)
        if (file->tensors[i].axes == 4 && file->tensors[i].shape[1] == 3) return true;
    return false;
}

/* A resumed run has its checkpoint open. Starting weights that cannot be read are reported later,
 * when they are needed. */
static int read_parent(bool *wants_colour, ls_session *session, ls_error *err) {
    const char *path = session->settings.model.weights;
    ls_comm *comm = session->job->comm;
    ls_tensor_file start = {0};
    const ls_tensor_file *file = session->resumes ? &session->weights : &start;
    ls_error ignored;
    if (path && !session->resumes && !ls_comm_rank(comm) &&
        ls_tensor_file_open(&start, path, &ignored))
        ls_tensor_file_close(&start);
    bool found[] = {ls_has_metadata(file), has_colour_filters(&start)};
    int status = ls_comm_broadcast(comm, found, sizeof found, 0, err);
    session->has_parent = found[0];
    *wants_colour = found[1];
    if (!status && session->has_parent)
        status =
            ls_metadata_read(&session->parent, file, session->resumes ? "the checkpoint" : path,
                             comm, &session->pool, err);
    ls_tensor_file_close(&start);
    return status;
}

int ls_read_parent(ls_session *session, ls_error *err) {
    return read_parent(&(bool){false}, session, err);
}

/* Unless the config has its own, images get the size and cropping that the parent's had. */
static void inherit_geometry(ls_dataset_request *request, ls_sample_form *form,
                             ls_session *session) {
    const ls_metadata *parent = &session->parent;
    ls_data_settings *data = &session->settings.data;
    bool whole = parent->record.whole, photos = ls_dataset_holds_images(session->training, false);
    if (form->axes != 2 || data->image_size || data->resize ||
        !ls_dataset_holds_images(session->training, !whole))
        return;
    if (data->shape.count) { /* as in the config.yaml of such a run */
        ls_shape set = ls_form_of(&session->settings).shape;
        request->whole = whole && set.h == form->shape.h && set.w == form->shape.w;
        return;
    }
    data->image_size = whole ? 0 : parent->settings.data.image_size;
    data->resize = parent->settings.data.resize;
    request->whole = whole;
    if (photos) form->shape.c = 0;
    if (photos) request->expected = form;
}

/* Likewise, rows that can be read as the parent's were are read so. */
static void inherit_axes(ls_dataset_request *request, const ls_sample_form *form,
                         ls_session *session) {
    const ls_metadata *parent = &session->parent;
    ls_data_settings *data = &session->settings.data;
    ls_layout layout = parent->settings.data.layout;
    if (!form->axes || data->shape.count || data->layout || data->image_size ||
        !ls_dataset_has_rows_for(session->training, form, layout))
        return;
    data->layout = layout;
    request->guide.layout = layout ? LS_ANY_LAYOUT : parent->record.guide.layout;
    request->expected = form;
}

/* And so are photos, and rows that can be, for a model that takes just one shape. */
static void follow_onnx_model(ls_dataset_request *request, ls_sample_form *form,
                              const ls_session *session) {
    const ls_data_settings *data = &session->settings.data;
    request->wants_colour = session->onnx.input.at[1] == 3;
    if (request->expected || data->shape.count || !ls_onnx_model_form(form, session)) return;
    bool photos = ls_dataset_holds_images(session->training, false);
    bool same_size = !data->image_size ||
                     (data->image_size == form->shape.h && data->image_size == form->shape.w);
    if (photos
            ? form->axes == 2 && same_size && (form->shape.c == 1 || form->shape.c == 3)
            : !data->image_size && ls_dataset_has_rows_for(session->training, form, data->layout))
        request->expected = form;
}

static int open_training_files(ls_session *session, bool classes_given, ls_error *err) {
    ls_data_settings *data = &session->settings.data;
    const ls_data_record *record = &session->parent.record;
    ls_sample_form inherited;
    ls_dataset_request request = {data,
                                  data->train,
                                  data->train_labels,
                                  ls_targets_of(&session->settings),
                                  .axes = ls_model_axes(session),
                                  .trains = true,
                                  .resumes = session->resumes,
                                  .needs_classes = !classes_given};
    LS_TRY(read_parent(&request.wants_colour, session, err));
    request.columns = session->parent.columns;
    request.earlier_classes = session->parent.classes;
    if (!data->inputs) request.guide.inputs = record->guide.inputs;
    LS_TRY(ls_tokens_ask_for_training(&request, session, err));
    LS_TRY(ls_dataset_list_any(&session->training, session->job, &request, false, err));
    if (session->resumes) {
        request.whole = record->whole;
    } else if (record->spread.mean.count) { /* it has a record, and is not for tokens */
        inherited = ls_form_of(&session->parent.settings);
        inherit_geometry(&request, &inherited, session);
        if (!request.tokens) inherit_axes(&request, &inherited, session);
    }
    if (ls_imports_model(session)) follow_onnx_model(&request, &inherited, session);
    return ls_dataset_settle(session->training, &request, err);
}

/* A resumed run keeps its split. That of format 1 took no account of the classes. */
static int settle_split(ls_session *session, ls_error *err) {
    const ls_dataset_facts *facts = ls_dataset_describe(session->training);
    ls_split *split = &session->record.split;
    int64_t seed = session->settings.training.seed;
    session->record.label_digest = facts->label_digest;
    if (!session->resumes) return ls_dataset_choose_split(split, session->training, seed, err);
    *split = session->parent.record.split;
    if (split->samples != facts->samples) /* or else the data has changed, and will be refused */
        *split = ls_plain_split(session->settings.data.validation_split, seed, facts->samples);
    ls_dataset_adopt_split(session->training, split);
    return 0;
}

static void mention_masks_as_class(const ls_session *session) {
    const char *const *names = session->classes.names;
    if (session->classes.count != 2 || !names || ls_role_of_path(names[0]) != LS_IMAGE_ROLE ||
        ls_role_of_path(names[1]) != LS_MASK_ROLE)
        return;
    ls_say(&session->job->log, LOCKSTEP_WARNING,
           "this model answers once for a sample, so '%s' and '%s' are its two classes; to predict "
           "masks, use one such as preset=unet",
           names[0], names[1]);
}

static int open_training(ls_session *session, bool classes_given, ls_error *err) {
    ls_settings *settings = &session->settings;
    ls_data_settings *data = &settings->data;
    if (!data->train.count)
        return agree(session,
                     LS_REFUSE(err, "the config names no data; set data.train, or add "
                                    "train=FILE to the command"),
                     err);
    LS_TRY(ls_make_room_for_data(session, err));
    if (settings->model.dense) return ls_masks_open_training(session, classes_given, err);
    LS_TRY(open_training_files(session, classes_given, err));
    const ls_dataset_facts *facts = ls_dataset_describe(session->training);
    session->columns = facts->columns;
    session->record =
        (ls_data_record){true, facts->guide, .whole = facts->whole, .gaps = facts->gaps};
    session->problem.training =
        source_of(session->training, data->validation_split > 0 ? LS_KEPT_SAMPLES : LS_ALL_SAMPLES);
    if (ls_targets_of(settings) == LS_VALUE_TARGETS) {
        LS_TRY(check_targets(session, session->training, err));
        settings->model.classes = facts->form.values;
    } else {
        LS_TRY(ls_dataset_find_classes(&session->classes, session->training,
                                       settings->model.classes, err));
        settings->model.classes = session->classes.count;
        mention_masks_as_class(session);
    }
    LS_TRY(settle_split(session, err));
    return ls_set_shape(session, &facts->form, err);
}

/* What the config says of the files binds. What was found in the training files is a guide. */
static int open_validation(ls_session *session, ls_error *err) {
    const ls_data_settings *data = &session->settings.data;
    ls_guide guide = session->record.guide;
    if (data->inputs) guide.inputs = NULL;
    if (data->labels) guide.labels = NULL;
    if (data->layout) guide.layout = LS_ANY_LAYOUT;
    return ls_open_inference(session, data->validation, ls_targets_of(&session->settings), guide,
                             err);
}

bool ls_is_for_imagenet(const char *preset) {
    return preset && !ls_is_unet(preset) && strcasecmp(preset, "resnet20") != 0;
}

/* What is left unsaid is as in the data that the preset was published with. */
static int assume_presets_data(ls_session *session, ls_error *err) {
    ls_settings *settings = &session->settings;
    ls_data_settings *data = &settings->data;
    if (!settings->model.preset || data->train.count ||
        (data->shape.count && settings->model.classes))
        return 0;
    bool imagenet = ls_is_for_imagenet(settings->model.preset);
    if (!settings->model.classes) settings->model.classes = imagenet ? 1000 : 10;
    if (!data->shape.count) {
        double *shape;
        LS_TRY(LS_NEW(shape, 3, &session->pool, err));
        shape[0] = 3;
        shape[1] = shape[2] = data->image_size ? (double)data->image_size : imagenet ? 224 : 32;
        data->shape = (ls_numbers){shape, 3};
    }
    ls_shape sample = ls_form_of(settings).shape;
    ls_say(&session->job->log, LOCKSTEP_NOTICE,
           "no data is named, so this plan is for shape=[%" PRId64 ",%" PRId64 ",%" PRId64
           "] classes=%" PRId64,
           sample.c, sample.h, sample.w, settings->model.classes);
    return 0;
}

/* A plan can do without the data. */
static int assume_training(ls_session *session, ls_error *err) {
    ls_settings *settings = &session->settings;
    LS_TRY(settings->model.dense ? ls_masks_assume(session, err)
                                 : assume_presets_data(session, err));
    bool tokens = ls_network_takes_tokens(&settings->model);
    bool imports = ls_imports_model(session);
    ls_sample_form form;
    if (imports && !settings->data.shape.count && !settings->data.train.count &&
        ls_onnx_model_form(&form, session))
        LS_TRY(ls_set_shape(session, &form, err));
    if (!(settings->data.shape.count || (tokens && settings->data.max_length)) ||
        !(settings->model.classes || (imports && !settings->data.train.count))) {
        ls_append(err->message, sizeof err->message,
                  ". To plan without data, give %s and classes=N",
                  tokens ? "max_length=L" : "shape=[C,H,W]");
        return err->status;
    }
    if (settings->data.train.count)
        ls_say(&session->job->log, LOCKSTEP_NOTICE,
               "planning for a large file of %s, as the data cannot be read (%s)",
               tokens ? "tokens" : "bytes", err->message);
    ls_dataset_close(session->training);
    session->training = NULL;
    session->problem.training = (ls_source){.form = ls_form_of(settings), .used = true};
    return 0;
}

static int settle_validation(ls_session *session, ls_error *err) {
    const ls_data_settings *data = &session->settings.data;
    ls_problem *problem = &session->problem;
    if (session->training && data->validation.count) return open_validation(session, err);
    if (!ls_validates(data)) return 0;
    problem->inference =
        (ls_source){session->training, LS_HELD_OUT_SAMPLES, problem->training.form, .used = true};
    return problem->training.form.masked ? ls_masks_settle_tile(session, err) : 0;
}

/* The network keeps its size for validation, and for its file. */
static int settle_train_size(ls_session *session, ls_error *err) {
    const ls_data_settings *data = &session->settings.data;
    ls_sample_form *form = &session->problem.training.form;
    if (!data->train_size) return 0;
    LS_TRY(ls_check_train_size(session, err));
    *form = ls_training_form(*form, data);
    if (!ls_network_set_crop(&session->network, form, err)) return 0;
    ls_append(err->message, sizeof err->message,
              ". train_size needs a model that takes any size, as one with global_avgpool does");
    return err->status;
}

static int settle_recipe(ls_session *session, ls_error *err) {
    LS_TRY(ls_check_best_by(session, err));
    LS_TRY(ls_settle_groups(&session->network, &session->settings.training, err));
    LS_TRY(ls_settle_target_units(session, err));
    return settle_train_size(session, err);
}

/* A config that names weights and no model trains the model in that file. One that was imported
 * is resumed likewise, from its checkpoint. */
static int adopt_parents_model(ls_session *session, ls_error *err) {
    ls_settings *settings = &session->settings;
    ls_model_settings *model = &settings->model;
    const ls_settings *parent = &session->parent.settings;
    if (ls_imports_model(session)) return ls_onnx_model_open(session, err);
    if (ls_is_unet(model->preset) && model->weights) { /* whose layers followed its own patch */
        LS_TRY(ls_read_parent(session, err));
        if (ls_is_unet(parent->model.preset)) model->graph = parent->model.graph;
    }
    if (model->layers || model->preset || !(model->weights || model->onnx)) return 0;
    if (!session->resumes) {
        LS_TRY(ls_open_weights(session, model->weights, err));
        ls_tensor_file_close(&session->weights);
    }
    LS_TRY(ls_read_parent(session, err));
    model->graph = parent->model.graph;
    if (!model->graph.text) { /* format 1 */
        model->layers = parent->model.layers;
        model->preset = parent->model.preset;
    }
    if (!model->graph.text && !model->layers && !model->preset)
        return agree(
            session,
            LS_REFUSE(err,
                      "the config has no model, and %s has none in its metadata (lockstep.format "
                      "and lockstep.graph); give model.layers or model.preset",
                      session->resumes ? "the checkpoint" : model->weights),
            err);
    if (settings->data.train.count) return 0;
    if (!settings->data.shape.count) settings->data.shape = parent->data.shape;
    if (!model->classes) model->classes = parent->model.classes;
    return 0;
}

int ls_session_for_training(ls_session *session, bool only_planning, ls_error *err) {
    ls_settings *settings = &session->settings;
    ls_problem *problem = &session->problem;
    LS_TRY(adopt_parents_model(session, err));
    int status = ls_settle_density(session, err);
    if (!status) status = ls_check_recipe(settings, err);
    int64_t declared =
        settings->model.classes ? settings->model.classes : session->parent.settings.model.classes;
    if (settings->model.onnx) declared = settings->model.classes;
    if (!status && !settings->model.graph.text && !settings->model.onnx)
        status = ls_network_declared_outputs(&declared, &settings->model, &session->pool, err);
    LS_TRY(agree(session, status, err));
    bool classes_given = settings->model.classes > 0;
    settings->model.classes = declared;

    status = open_training(session, classes_given, err);
    if (status == LOCKSTEP_BAD_INPUT && only_planning) status = assume_training(session, err);
    LS_TRY(status);
    if (ls_imports_model(session) && !settings->model.dense)
        LS_TRY(ls_onnx_model_import(session, &problem->training.form, err));
    if (!session->training) problem->training.form = ls_form_of(settings);
    status = ls_network_build(&session->network, &settings->model, &problem->training.form,
                              settings->model.classes, &session->pool, err);
    LS_TRY(agree(session, status, err));
    bool skimmed;
    LS_TRY(ls_data_was_skimmed(&skimmed, session, err));
    if (!skimmed) LS_TRY(agree(session, ls_check_recipe_against_data(session, err), err));
    LS_TRY(ls_tokens_settle_training(session, err));
    LS_TRY(settle_validation(session, err));
    LS_TRY(agree(session, settle_recipe(session, err), err));
    problem->result_bytes +=
        ls_metadata_bytes(&session->network, &session->classes, session->columns) +
        ls_evaluation_room_of(session).bytes;
    /* Skimmed data would pass for other data than a checkpoint's. Starting names the cap. */
    LS_TRY(ls_data_was_skimmed(&skimmed, session, err));
    return skimmed && !only_planning ? ls_session_start(session, NULL, err) : 0;
}

int ls_open_weights(ls_session *session, const char *path, ls_error *err) {
    bool reads = lockstep_job_rank(session->job) == 0;
    return agree(session, reads ? ls_tensor_file_open(&session->weights, path, err) : 0, err);
}

int ls_session_open_weights(ls_session *session, ls_error *err) {
    ls_tensor_file *file = &session->weights;
    const char *path = session->settings.model.weights;
    if (path) LS_TRY(ls_open_weights(session, path, err));
    int status = file->path ? ls_weights_adapt(file, &session->network, &session->classes,
                                               &session->job->log, err)
                            : 0;
    if (!status && file->path && session->problem.target_scales)
        status = ls_check_starting_units(session, err);
    return agree(session, status, err);
}
