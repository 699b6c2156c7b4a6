/* sources.c: opens a session's data, and builds the network that fits it. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "checkpoint/weights.h"
#include "data/pack/stage.h"
#include "kernels/convert.h"
#include "run/tokens.h"

static int agree(const ls_session *session, int status, ls_error *err) {
    return ls_comm_agree(session->job->comm, status, err);
}

static ls_targets targets_of(const ls_settings *settings) {
    return settings->training.loss == LS_CROSS_ENTROPY ? LS_CLASS_TARGETS : LS_VALUE_TARGETS;
}

static ls_source source_of(const ls_dataset *dataset, ls_subset subset) {
    const ls_dataset_facts *facts = ls_dataset_describe(dataset);
    ls_source source = {dataset, subset, facts->form, .used = true};
    source.form.vocabulary = ls_max(facts->vocabulary.count, facts->greatest_token + 1);
    return source;
}

/* Opens data for the network as it stands. */
static int open_inference(ls_session *session, lockstep_strings files, ls_targets targets,
                          ls_error *err) {
    const ls_data_settings *data = &session->settings.data;
    ls_dataset_request request = {data,
                                  files,
                                  data->validation_labels,
                                  targets,
                                  .expected = &session->network.input,
                                  .columns = session->columns};
    LS_TRY(ls_tokens_ask_for_inference(&request, session, err));
    LS_TRY(ls_dataset_open_any(&session->inference, session->job, &request, err));
    LS_TRY(ls_tokens_check_inference(session, err));
    session->problem.inference = source_of(session->inference, LS_ALL_SAMPLES);
    if (targets == LS_CLASS_TARGETS)
        return ls_dataset_adopt_classes(session->inference, &session->classes, err);
    int64_t values = session->problem.inference.form.values;
    if (targets == LS_NO_TARGETS || values == session->network.outputs) return 0;
    return agree(session,
                 LS_REFUSE(err, "%s has %s for each sample, but the model gives %" PRId64,
                           files.items[0], ls_counted(values, "target").text,
                           session->network.outputs),
                 err);
}

/* ---- Training ---- */

static int check_recipe(const ls_settings *settings, ls_error *err) {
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

static int check_against_data(const ls_session *session, ls_error *err) {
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

static int record_shape(ls_session *session, const ls_sample_form *form, ls_error *err) {
    double *shape;
    LS_TRY(LS_NEW(shape, 3, &session->pool, err));
    shape[1] = (double)form->shape.h;
    shape[form->axes] = (double)form->shape.w;
    shape[0] = (double)form->shape.c;
    session->settings.data.shape = (ls_numbers){shape, form->axes + 1};
    return 0;
}

/* What is wrong with the file is reported later, when the weights are needed. */
static bool has_colour_filters(const char *path) {
    ls_tensor_file file = {0};
    ls_error ignored;
    bool readable = !ls_tensor_file_open(&file, path, &ignored), found = false;
    for (int i = 0; readable && i < file.tensor_count; i++)
        found |= file.tensors[i].axes == 4 && file.tensors[i].shape[1] == 3;
    ls_tensor_file_close(&file);
    return found;
}

static int open_training(ls_session *session, ls_error *err) {
    ls_settings *settings = &session->settings;
    ls_data_settings *data = &settings->data;
    if (!data->train.count)
        return agree(session,
                     LS_REFUSE(err, "the config names no data; set data.train, or add "
                                    "train=FILE to the command"),
                     err);
    ls_dataset_request request = {data, data->train, data->train_labels,
                                  .targets = targets_of(settings)};
    if (settings->model.weights && lockstep_job_rank(session->job) == 0)
        request.wants_colour = has_colour_filters(settings->model.weights);
    LS_TRY(ls_comm_broadcast(session->job->comm, &request.wants_colour, sizeof(bool), 0, err));
    LS_TRY(ls_tokens_ask_for_training(&request, session, err));
    LS_TRY(ls_dataset_open_any(&session->training, session->job, &request, err));
    session->columns = ls_dataset_describe(session->training)->columns;
    session->problem.training =
        source_of(session->training, data->validation_split > 0 ? LS_KEPT_SAMPLES : LS_ALL_SAMPLES);
    if (request.targets == LS_VALUE_TARGETS) {
        settings->model.classes = session->problem.training.form.values;
    } else {
        LS_TRY(ls_dataset_find_classes(&session->classes, session->training,
                                       settings->model.classes, err));
        settings->model.classes = session->classes.count;
    }
    return record_shape(session, &session->problem.training.form, err);
}

static bool is_for_imagenet(const char *preset) {
    return preset && strcasecmp(preset, "resnet20") != 0;
}

/* What is left unsaid is as in the data that the preset was published with. */
static int assume_presets_data(ls_session *session, ls_error *err) {
    ls_settings *settings = &session->settings;
    ls_data_settings *data = &settings->data;
    if (!settings->model.preset || data->train.count ||
        (data->shape.count && settings->model.classes))
        return 0;
    bool imagenet = is_for_imagenet(settings->model.preset);
    if (!settings->model.classes) settings->model.classes = imagenet ? 1000 : 10;
    if (!data->shape.count) {
        double *shape;
        LS_TRY(LS_NEW(shape, 3, &session->pool, err));
        shape[0] = 3;
        shape[1] = shape[2] = data->image_size ? (double)data->image_size : imagenet ? 224 : 32;
        data->shape = (ls_numbers){shape, 3};
    }
    ls_shape sample = ls_form_of(settings).shape;
    ls_say(&session->job->voice, LOCKSTEP_NOTICE,
           "no data is named, so this plan is for shape=[%" PRId64 ",%" PRId64 ",%" PRId64
           "] classes=%" PRId64,
           sample.c, sample.h, sample.w, settings->model.classes);
    return 0;
}

/* A plan can do without the data. */
static int imagine_training(ls_session *session, ls_error *err) {
    ls_settings *settings = &session->settings;
    LS_TRY(assume_presets_data(session, err));
    bool tokens = ls_network_takes_tokens(settings->model.layers);
    if (!(settings->data.shape.count || (tokens && settings->data.max_length)) ||
        !settings->model.classes) {
        ls_append(err->message, sizeof err->message,
                  ". To plan without data, give %s and classes=N",
                  tokens ? "max_length=L" : "shape=[C,H,W]");
        return err->status;
    }
    if (settings->data.train.count)
        ls_say(&session->job->voice, LOCKSTEP_NOTICE,
               "planning for a large file of %s, as the data cannot be read (%s)",
               tokens ? "tokens" : "bytes", err->message);
    ls_dataset_close(session->training);
    session->training = NULL;
    session->problem.training = (ls_source){.form = ls_form_of(settings), .used = true};
    return 0;
}

static void plan_confusion_matrix(ls_session *session) {
    enum { MOST_CLASSES = 128, BYTES_PER_CELL = 96 }; /* as a number, in a JSON tree and in text */
    const ls_settings *settings = &session->settings;
    int64_t classes = settings->model.classes;
    bool validates = settings->data.validation.count || settings->data.validation_split > 0;
    if (!validates || targets_of(settings) != LS_CLASS_TARGETS || classes > MOST_CLASSES) return;
    session->confusion_cells = classes * classes;
    session->problem.result_bytes = session->confusion_cells * BYTES_PER_CELL;
}

int ls_session_for_training(ls_session *session, bool only_planning, ls_error *err) {
    ls_settings *settings = &session->settings;
    ls_problem *problem = &session->problem;
    int status = check_recipe(settings, err);
    int64_t declared = 0;
    if (!status)
        status = ls_network_declared_outputs(&declared, &settings->model, &session->pool, err);
    LS_TRY(agree(session, status, err));
    settings->model.classes = declared;

    status = open_training(session, err);
    if (status == LOCKSTEP_BAD_INPUT && only_planning) status = imagine_training(session, err);
    LS_TRY(status);
    status = ls_network_build(&session->network, &settings->model, &problem->training.form,
                              settings->model.classes, &session->pool, err);
    LS_TRY(agree(session, status ? status : check_against_data(session, err), err));
    LS_TRY(ls_tokens_settle_training(session, err));
    plan_confusion_matrix(session);

    if (session->training && settings->data.validation.count)
        return open_inference(session, settings->data.validation, targets_of(settings), err);
    if (settings->data.validation.count || settings->data.validation_split > 0)
        problem->inference = (ls_source){session->training, LS_HELD_OUT_SAMPLES,
                                         problem->training.form, .used = true};
    return 0;
}

static int open_weights(ls_session *session, const char *path, ls_error *err) {
    bool reads = lockstep_job_rank(session->job) == 0;
    return agree(session, reads ? ls_tensor_file_open(&session->weights, path, err) : 0, err);
}

static int check_weights(ls_session *session, bool exact, ls_error *err) {
    ls_tensor_file *file = &session->weights;
    const ls_network *network = &session->network;
    int status =
        !file->path ? 0
        : exact     ? ls_weights_check(file, network, err)
                    : ls_weights_adapt(file, network, &session->classes, &session->job->voice, err);
    return agree(session, status, err);
}

int ls_session_open_weights(ls_session *session, ls_error *err) {
    LS_TRY(open_weights(session, session->settings.model.weights, err));
    return check_weights(session, false, err);
}

/* What the starting weights were trained with, if that is known. */
static int inherit_normalization(ls_numbers *mean, ls_numbers *deviation, ls_session *session,
                                 ls_error *err) {
    static const double imagenet[] = {0.485, 0.456, 0.406, 0.229, 0.224, 0.225};
    const ls_model_settings *model = &session->settings.model;
    ls_comm *comm = session->job->comm;
    bool ours = ls_has_card(&session->weights);
    LS_TRY(ls_comm_broadcast(comm, &ours, sizeof ours, 0, err));
    if (ours) {
        ls_card card;
        LS_TRY(ls_card_read(&card, &session->weights, model->weights, comm, &session->pool, err));
        *mean = card.settings.data.mean;
        *deviation = card.settings.data.std;
    } else if (is_for_imagenet(model->preset) && session->network.input.shape.c == 3) {
        *mean = (ls_numbers){imagenet, 3};
        *deviation = (ls_numbers){imagenet + 3, 3};
    }
    return 0;
}

static int check_normalization(const ls_session *session, ls_error *err) {
    const ls_data_settings *data = &session->settings.data;
    int64_t channels = session->network.input.shape.c;
    bool bad_mean = data->mean.count != 1 && data->mean.count != channels;
    if (!bad_mean && (data->std.count == 1 || data->std.count == channels)) return 0;
    return LS_REFUSE(err, "%s has %d numbers for %s; give one, or one for each",
                     bad_mean ? "mean" : "std", bad_mean ? data->mean.count : data->std.count,
                     ls_counted(channels, "channel").text);
}

/* A vector's values are all channels, and a config could not hold very many. */
static void pool_channels(ls_numbers *mean, ls_numbers *deviation, double *values) {
    enum { MOST_CHANNELS = 4096 };
    if (mean->count <= MOST_CHANNELS) return;
    double sum = 0, squares = 0;
    for (int c = 0; c < mean->count; c++)
        sum += mean->items[c];
    sum /= mean->count;
    for (int c = 0; c < mean->count; c++)
        squares += pow(deviation->items[c], 2) + pow(mean->items[c] - sum, 2);
    values[0] = sum;
    values[mean->count] = sqrt(squares / mean->count);
    mean->count = deviation->count = 1;
}

/* How many times larger the data's values are than `mean` and `std` describe, if most channels are
 * far off in the same direction, and otherwise 1. A `std` of 1 says nothing of the training data.
 */
static double scale_against(const ls_data_settings *data, ls_numbers mean, ls_numbers deviation) {
    enum { FAR = 30 };
    double logs[2] = {0};
    int compared = 0, far[2] = {0};
    for (int c = 0; c < mean.count; c++) {
        double spread = data->std.items[c % data->std.count];
        double ratio = hypot(mean.items[c], deviation.items[c]) /
                       hypot(data->mean.items[c % data->mean.count], spread);
        if (spread == 1 || ratio == 0) continue;
        compared++;
        if (fabs(log(ratio)) < log(FAR)) continue;
        far[ratio > 1]++;
        logs[ratio > 1] += log(ratio);
    }
    int side = far[1] > far[0];
    return 2 * far[side] > compared ? exp(logs[side] / far[side]) : 1;
}

static int mention_other_scale(ls_session *session, const char *name, ls_error *err) {
    enum { FEWEST_VALUES = 16 }; /* fewer may all lie near zero by chance */
    const ls_dataset_facts *facts = ls_dataset_describe(session->inference);
    if (facts->form.stored == LS_I32) return 0;
    int channels = (int)facts->form.shape.c;
    double *values;
    LS_TRY(LS_NEW(values, 2 * (int64_t)channels, &session->pool, err));
    LS_TRY(ls_dataset_measure(values, values + channels, session->inference, err));
    for (double *spread = values + channels; spread < values + 2 * (int64_t)channels; spread++)
        if (*spread == 1) *spread = 0; /* a constant channel */
    ls_numbers mean = {values, channels}, deviation = {values + channels, channels};
    pool_channels(&mean, &deviation, values);
    double scale = scale_against(&session->settings.data, mean, deviation);
    bool few = ls_times(facts->samples, ls_sample_elements(facts->form.shape)) < FEWEST_VALUES;
    if (scale == 1 || (scale < 1 && few)) return 0;
    ls_say(&session->job->voice, LOCKSTEP_WARNING,
           "%s: its values are about %.0f times %s than the model's mean and std describe, so the "
           "answers may be wrong. %s; give it in the type and units of the training data",
           name, fmax(scale, 1 / scale), scale > 1 ? "larger" : "smaller",
           facts->form.stored == LS_F32
               ? "It is read unscaled, whereas uint8 and photos are divided by 255"
               : ls_phrase_of("It is divided by %g, whereas floats are read unscaled",
                              ls_full_scale(facts->form.stored))
                     .text);
    return 0;
}

int ls_session_normalize(ls_session *session, ls_error *err) {
    ls_data_settings *data = &session->settings.data;
    ls_numbers mean = data->mean, deviation = data->std;
    if (!(mean.count && deviation.count) && session->settings.model.weights)
        LS_TRY(inherit_normalization(&mean, &deviation, session, err));
    if (!(mean.count && deviation.count)) {
        int64_t channels = session->network.input.shape.c;
        double *values;
        LS_TRY(LS_NEW(values, 2 * channels, &session->pool, err));
        LS_TRY(ls_dataset_measure(values, values + channels, session->training, err));
        mean = (ls_numbers){values, (int)channels};
        deviation = (ls_numbers){values + channels, (int)channels};
        pool_channels(&mean, &deviation, values);
    }
    if (!data->mean.count) data->mean = mean;
    if (!data->std.count) data->std = deviation;
    LS_TRY(agree(session, check_normalization(session, err), err));
    return session->inference ? mention_other_scale(session, data->validation.items[0], err) : 0;
}

/* ---- Using a model ---- */

static int build_from_card(ls_session *session, lockstep_strings overrides, ls_error *err) {
    ls_settings *settings = &session->settings;
    ls_settings trained = *settings;
    LS_TRY(ls_settings_override(settings, overrides, &session->pool, err));
    if (settings->model.classes != trained.model.classes || !settings->data.shape.count ||
        settings->training.loss != trained.training.loss)
        return LS_REFUSE(err, "classes, shape and loss come with the model; remove that override");
    ls_sample_form form = ls_form_of(settings);
    form.vocabulary = ls_form_of(&trained).vocabulary;
    if (settings->data.image_size && settings->data.image_size != trained.data.image_size)
        form.shape.h = form.shape.w = settings->data.image_size;
    LS_TRY(record_shape(session, &form, err));
    LS_TRY(ls_network_build(&session->network, &settings->model, &form, settings->model.classes,
                            &session->pool, err));
    return check_normalization(session, err);
}

/* The names and layout of the training files are a guide to other files, but do not bind them. */
static int open_other_files(ls_session *session, const lockstep_model_request *request,
                            ls_targets targets, ls_error *err) {
    ls_settings *settings = &session->settings;
    ls_data_settings *data = &settings->data;
    int status = open_inference(session, request->files, targets, err);
    if (status != LOCKSTEP_BAD_INPUT || !(data->inputs || data->labels || data->layout))
        return status;
    ls_dataset_close(session->inference);
    session->inference = NULL;
    ls_data_settings resolved = *data;
    data->inputs = data->labels = NULL;
    data->layout = LS_ANY_LAYOUT;
    LS_TRY(ls_settings_override(settings, request->overrides, &session->pool, err));
    data->shape = resolved.shape;
    ls_error second;
    return open_inference(session, request->files, targets, &second) ? status : 0;
}

int ls_session_for_model(ls_session *session, const lockstep_model_request *request,
                         bool needs_targets, ls_error *err) {
    ls_card card;
    LS_TRY(open_weights(session, request->model, err));
    LS_TRY(ls_card_read(&card, &session->weights, request->model, session->job->comm,
                        &session->pool, err));
    session->settings = card.settings;
    session->classes = card.classes;
    session->columns = card.columns;
    LS_TRY(agree(session, build_from_card(session, request->overrides, err), err));
    session->network.words = card.words;
    LS_TRY(check_weights(session, true, err));
    if (request->files.count) {
        ls_targets targets = needs_targets ? targets_of(&session->settings) : LS_NO_TARGETS;
        LS_TRY(open_other_files(session, request, targets, err));
        return mention_other_scale(session, request->files.items[0], err);
    }
    session->problem.inference = (ls_source){.form = session->network.input, .used = true};
    if (session->network.input.stored != LS_I32) session->problem.inference.form.stored = LS_F32;
    return 0;
}
