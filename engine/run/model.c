/* model.c: builds a session from a trained model, and holds its data to that model's record. */
#include <inttypes.h>

#include "comm/build.h"
#include "run/host_cap.h"
#include "run/sources.h"
#include "run/weights.h"

enum { NO_SEED = -1 };

static int agree(const ls_session *session, int status, ls_error *err) {
    return ls_comm_agree(session->job->comm, status, err);
}

/* `asked` gets the overrides alone. */
static int override(ls_settings *asked, ls_session *session, lockstep_strings overrides,
                    ls_error *err) {
    ls_settings *settings = &session->settings;
    const ls_settings *trained = &session->parent.settings;
    LS_TRY(ls_settings_read(asked, NULL, NULL, (lockstep_strings){0}, &session->pool, err));
    asked->training.seed = NO_SEED;
    LS_TRY(ls_settings_override(asked, overrides, &session->pool, err));
    LS_TRY(ls_settings_override(settings, overrides, &session->pool, err));
    if (settings->model.classes != trained->model.classes || !settings->data.shape.count ||
        settings->training.loss.terms != trained->training.loss.terms)
        return LS_REFUSE(err, "classes, shape and loss come with the model; remove that override");
    LS_TRY(ls_check_sharding(&settings->memory, err));
    settings->training.loss = trained->training.loss;
    if (asked->model.onnx)
        return LS_REFUSE(
            err, "onnx is for train and plan, and a trained model has its own graph; remove it");
    if (asked->model.layers || asked->model.preset) settings->model.graph.text = NULL;
    if (asked->data.resize) session->record.whole = false;
    if (asked->data.mean.count || asked->data.std.count) return 0; /* for data in other units */
    if (asked->data.normalize)
        ls_say(&session->job->log, LOCKSTEP_NOTICE,
               "normalize is for training; the model's own mean and std apply");
    return ls_spread_of_model(&session->units, &session->parent, &session->pool, err);
}

static int build(ls_settings *asked, ls_session *session, lockstep_strings overrides,
                 ls_error *err) {
    ls_settings *settings = &session->settings;
    const ls_settings *trained = &session->parent.settings;
    LS_TRY(override(asked, session, overrides, err));
    ls_sample_form form = ls_form_of(settings);
    form.vocabulary = ls_form_of(trained).vocabulary;
    if (!form.masked && settings->data.image_size &&
        settings->data.image_size != trained->data.image_size)
        form.shape.h = form.shape.w = settings->data.image_size;
    LS_TRY(ls_set_shape(session, &form, err));
    LS_TRY(ls_network_build(&session->network, &settings->model, &form, settings->model.classes,
                            &session->pool, err));
    session->network.words = session->parent.words;
    return ls_check_normalization(session, err);
}

/* What the command line says binds. What the model says of the training files is a guide. */
static ls_guide guide_for(const ls_session *session, const ls_data_settings *asked) {
    const ls_data_settings *trained = &session->parent.settings.data;
    ls_guide guide = session->record.guide;
    if (asked->inputs) guide.labels = NULL; /* those were another dataset's */
    if (asked->shape.count) guide.layout = LS_ANY_LAYOUT;
    if (trained->inputs) guide.inputs = trained->inputs;
    if (trained->labels) guide.labels = trained->labels;
    if (trained->layout) guide.layout = trained->layout;
    if (asked->inputs) guide.inputs = NULL;
    if (asked->labels) guide.labels = NULL;
    if (asked->layout) guide.layout = LS_ANY_LAYOUT;
    return guide;
}

/* A file that has to be converted first may not have the names that the training files had. */
static int open_files(ls_session *session, lockstep_strings files, ls_targets targets,
                      const ls_data_settings *asked, ls_error *err) {
    ls_data_settings *data = &session->settings.data;
    ls_guide guide = guide_for(session, asked);
    int status = ls_open_inference(session, files, targets, guide, err);
    bool inherited = (data->inputs && !asked->inputs) || (data->labels && !asked->labels);
    if (status != LOCKSTEP_BAD_INPUT || session->inference || !inherited) return status;
    data->inputs = asked->inputs;
    data->labels = asked->labels;
    ls_error second;
    return ls_open_inference(session, files, targets, guide, &second) ? status : 0;
}

static int find_split(ls_split *split, const ls_session *session, const ls_settings *asked,
                      const lockstep_model_request *request, ls_error *err) {
    const ls_data_record *record = &session->record;
    const ls_dataset_facts *facts = ls_dataset_describe(session->inference);
    double share = asked->data.validation_split;
    int64_t seed = asked->training.seed;
    *split = record->known ? record->split : ls_plain_split(share, seed, facts->samples);
    if (!record->known && seed == NO_SEED)
        return LS_REFUSE(err,
                         "%s is too old to record which rows it held out; add the seed that it "
                         "was trained with, as in seed=0",
                         request->model);
    if (split->share == 0)
        return LS_REFUSE(err, "%s was trained with no rows held out; remove validation_split",
                         request->model);
    if (split->share != share || (seed != NO_SEED && seed != split->seed))
        return LS_REFUSE(err,
                         "%s was trained with validation_split=%s seed=%" PRId64 "; give those",
                         request->model, ls_number_text(split->share).text, split->seed);
    if (split->samples == facts->samples &&
        (!record->known || !facts->label_digest || facts->label_digest == record->label_digest))
        return 0;
    return LS_REFUSE(err,
                     "%s: is not the data that the model was trained on (its %s), so no rows of it "
                     "were held out; remove validation_split",
                     request->files.items[0],
                     split->samples == facts->samples ? "labels differ" : "length differs");
}

static int take_held_out(ls_session *session, const ls_settings *asked,
                         const lockstep_model_request *request, ls_error *err) {
    ls_split split;
    LS_TRY(find_split(&split, session, asked, request, err));
    ls_dataset_adopt_split(session->inference, &split);
    session->problem.inference.subset = LS_HELD_OUT_SAMPLES;
    if (ls_subset_samples(session->inference, LS_HELD_OUT_SAMPLES)) return 0;
    return LS_REFUSE(err, "validation_split=%g leaves no samples; remove it", split.share);
}

int ls_session_for_model(ls_session *session, const lockstep_model_request *request,
                         bool needs_targets, ls_error *err) {
    const ls_metadata *metadata = &session->parent;
    ls_tensor_file *weights = &session->weights;
    ls_settings asked;
    LS_TRY(ls_check_builds(session->job->comm, err));
    LS_TRY(ls_open_weights(session, request->model, err));
    LS_TRY(ls_metadata_read(&session->parent, weights, request->model, session->job->comm,
                            &session->pool, err));
    session->has_parent = true;
    session->settings = metadata->settings;
    session->classes = metadata->classes;
    session->columns = metadata->columns;
    session->record = metadata->record;
    LS_TRY(agree(session, build(&asked, session, request->overrides, err), err));
    LS_TRY(
        agree(session, weights->path ? ls_weights_check(weights, &session->network, err) : 0, err));
    session->problem.result_bytes +=
        ls_metadata_bytes(&session->network, &session->classes, session->columns);
    if (!request->files.count) {
        session->problem.inference = (ls_source){.form = session->network.input, .used = true};
        if (session->network.input.stored != LS_I32)
            session->problem.inference.form.stored = LS_F32;
        session->problem.inference.form.masked = false;
        return 0;
    }
    ls_targets targets = needs_targets ? ls_targets_of(&session->settings) : LS_NO_TARGETS;
    LS_TRY(ls_make_room_for_data(session, err));
    LS_TRY(open_files(session, request->files, targets, &asked.data, err));
    if (asked.data.validation_split > 0)
        LS_TRY(agree(session, take_held_out(session, &asked, request, err), err));
    return 0;
}
