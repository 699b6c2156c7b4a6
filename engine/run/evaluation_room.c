#include "run/evaluation_room.h"

#include "data/room.h"

#define METRIC(name) (1U << LS_##name##_METRIC)

/* The answers wait in temporary files, at 4 bytes each. */
#define MOST_AUC_ANSWERS ((int64_t)1 << 28)
enum { MOST_HELD_ANSWERS = 1 << 18 };

/* For the masks that a report shows, and their pictures as text (train/pictures.h). */
#define PREVIEW_BYTES (3 * LS_MIB)

static uint32_t metrics_for(ls_answer_kind answer, const ls_network *network) {
    uint32_t metrics = METRIC(LOSS);
    if (answer == LS_REAL_VALUES) return metrics | METRIC(MAE) | METRIC(R2);
    metrics |= METRIC(ACCURACY) | METRIC(PRECISION) | METRIC(RECALL) | METRIC(F1);
    if (network->input.masked) return metrics | METRIC(DICE) | METRIC(IOU);
    return metrics | (answer == LS_ONE_CLASS && network->outputs > 5 ? METRIC(TOP5) : 0);
}

static void plan_auc(ls_evaluation_room *room, const ls_session *session, bool one_class) {
    const ls_source *source = &session->problem.inference;
    int64_t outputs = session->network.outputs, columns = one_class && outputs == 2 ? 1 : outputs;
    int64_t samples = source->dataset ? ls_subset_samples(source->dataset, source->subset)
                                      : MOST_AUC_ANSWERS / columns;
    if (ls_times(samples, columns) > MOST_AUC_ANSWERS) return;
    room->metrics |= METRIC(AUC);
    room->auc.columns = columns;
    room->auc.held = ls_min(samples * columns, MOST_HELD_ANSWERS);
    room->auc.held_yeses = one_class ? ls_min(samples, room->auc.held) : room->auc.held;
    room->bytes += 4 * room->auc.held + 8 * room->auc.held_yeses;
}

static void plan_confusion(ls_evaluation_room *room, const ls_session *session) {
    enum { BYTES_PER_CELL = 96 }; /* as a number, in a JSON tree and in text */
    int64_t classes = session->network.outputs, most = session->problem.training.used ? 128 : 256;
    if (ls_room_wanted()) classes = ls_min(classes, most); /* they may be only a guess */
    if (classes <= most) room->confusion_cells = classes * classes;
    room->bytes += room->confusion_cells * BYTES_PER_CELL;
}

static void plan_mistakes(ls_evaluation_room *room, const ls_sample_form *form) {
    enum { COPIES = 7 }; /* a rank's own, those of all, and as text in a JSON tree and its dump */
    room->lists_mistakes = true;
    if (form->axes != 2) return;
    room->shrink = ls_ceil_div(ls_max(form->shape.h, form->shape.w), LS_THUMBNAIL_SIDE);
    room->thumbnail =
        (ls_shape){LS_MISTAKES, ls_ceil_div(form->shape.h, room->shrink),
                   ls_ceil_div(form->shape.w, room->shrink), form->shape.c == 3 ? 3 : 1};
    room->bytes += COPIES * ls_elements(room->thumbnail);
}

ls_evaluation_room ls_evaluation_room_of(const ls_session *session) {
    const ls_problem *problem = &session->problem;
    const ls_network *network = &session->network;
    ls_answer_kind answer = session->settings.training.loss.answer;
    if (!problem->inference.used) return (ls_evaluation_room){0};
    ls_evaluation_room room = {metrics_for(answer, network),
                               .bytes = network->outputs * (answer == LS_REAL_VALUES
                                                                ? LS_BYTES_PER_VALUE
                                                                : LS_BYTES_PER_CLASS)};
    if (network->input.masked) {
        if (problem->training.used) room.bytes += PREVIEW_BYTES;
        return room;
    }
    if (answer != LS_REAL_VALUES) plan_auc(&room, session, answer == LS_ONE_CLASS);
    if (answer == LS_ONE_CLASS) plan_confusion(&room, session);
    if (problem->training.used) plan_mistakes(&room, &problem->inference.form);
    return room;
}
