#include "run/tokens.h"

#include <inttypes.h>

#include "config/augmentations.h"

static bool takes_tokens(const ls_session *session) {
    return session->network.input.stored == LS_I32;
}

int ls_tokens_ask_for_training(ls_dataset_request *request, ls_session *session, ls_error *err) {
    ls_settings *settings = &session->settings;
    request->tokens = ls_network_takes_tokens(&settings->model);
    if (!request->tokens) return 0;
    int64_t rows = settings->model.graph.text
                       ? ls_form_of(&session->parent.settings).vocabulary
                       : ls_network_declared_vocabulary(settings->model.layers);
    if (rows && !settings->data.vocabulary)
        LS_TRY(LS_PRINT(settings->data.vocabulary, &session->pool, err, "%" PRId64, rows));
    if (settings->model.weights) request->vocabulary = session->parent.words;
    return 0;
}

int ls_tokens_ask_for_inference(ls_dataset_request *request, ls_session *session, ls_error *err) {
    if (!takes_tokens(session)) return 0;
    request->tokens = true;
    request->vocabulary = session->network.words;
    if (!session->network.takes_any_length) return 0;
    ls_data_settings *any_length;
    LS_TRY(LS_NEW(any_length, 1, &session->pool, err));
    *any_length = *request->settings;
    any_length->shape.count = 0;
    request->settings = any_length;
    request->expected = NULL;
    return 0;
}

static int check_training(const ls_session *session, ls_error *err) {
    if (session->settings.training.bptt && !session->network.recurrent)
        return LS_REFUSE(err, "bptt is for a model with an lstm; remove it");
    if (!takes_tokens(session)) return 0;
    if (ls_augments(&session->settings.data.augment))
        return LS_REFUSE(err, "augment is for images and signals, not tokens; remove it");
    if (!session->training) return 0;
    return ls_dataset_check_tokens(session->training, session->network.input.vocabulary, err);
}

int ls_tokens_settle_training(ls_session *session, ls_error *err) {
    static const double zero = 0, one = 1;
    if (takes_tokens(session)) {
        session->settings.data.mean = (ls_numbers){&zero, 1};
        session->settings.data.std = (ls_numbers){&one, 1};
    }
    if (takes_tokens(session) && session->training)
        session->network.words = ls_dataset_describe(session->training)->vocabulary;
    return ls_comm_agree(session->job->comm, check_training(session, err), err);
}

static int check_inference(const ls_session *session, ls_error *err) {
    const ls_dataset_facts *facts = ls_dataset_describe(session->inference);
    const char *chosen = session->settings.data.vocabulary;
    bool names_file = chosen && (*chosen < '0' || *chosen > '9');
    if (facts->vocabulary.count && !session->network.words.count && !names_file)
        return LS_REFUSE(err, "this data is text, but the model is trained on tokens that have no "
                              "words; give it tokens made as the training data's were");
    if (!session->network.takes_any_length && facts->form.shape.w != session->network.input.shape.w)
        return LS_REFUSE(err, "this model reads exactly %" PRId64 " tokens; remove max_length",
                         session->network.input.shape.w);
    return ls_dataset_check_tokens(session->inference, session->network.input.vocabulary, err);
}

int ls_tokens_check_inference(const ls_session *session, ls_error *err) {
    if (takes_tokens(session))
        return ls_comm_agree(session->job->comm, check_inference(session, err), err);
    return 0;
}
