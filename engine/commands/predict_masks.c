#include "commands/predict_masks.h"

#include <sys/stat.h>

#include "base/file.h"
#include "data/npy.h"
#include "data/predictions.h"
#include "data/volume/mask_output.h"
#include "data/volume/volumes.h"
#include "eval/answers.h"
#include "run/tiled.h"
#include "run/weights.h"

typedef struct {
    ls_mask_order order;
    const ls_mask_format *format;
    void *output; /* on rank 0 */
    uint16_t values[LS_MOST_MASK_CLASSES];
} writing;

static int write_piece(void *context, const ls_scored_piece *piece, ls_error *err) {
    const writing *self = context;
    const ls_mask_order *order = &self->order;
    int64_t pixels = ls_volume_of(piece->box.size), outputs = order->outputs;
    uint16_t *labels = order->answer == LS_REAL_VALUES ? NULL : piece->scratch;
    for (int64_t i = 0; i < pixels * outputs; i++) {
        if (!isfinite(piece->scores[i]))
            return LS_REFUSE(err, "%s: " LS_NOT_FINITE_TEXT,
                             ls_pixel_place(ls_volumes_of(order->dataset), false, piece->sample,
                                            piece->box, i / outputs)
                                 .text);
        if (order->answer == LS_YES_OR_NO)
            labels[i] = piece->scores[i] > 0 ? (uint16_t)order->masks.yes : 0;
    }
    for (int64_t i = 0; order->answer == LS_ONE_CLASS && i < pixels; i++)
        labels[i] = self->values[ls_highest_score(piece->scores + i * outputs, outputs)];
    ls_scores_to_answers(piece->scores, pixels, outputs, order->answer);
    return self->format->add(self->output, piece, labels, err);
}

static int open_output(writing *self, ls_error *err) {
    const char *path = self->order.path;
    struct stat info;
    bool folder = !stat(path, &info) ? S_ISDIR(info.st_mode) : !strchr(basename(path), '.');
    if (self->format == &ls_masks_as_pngs && !folder && !ls_ends_with(path, ".png"))
        return LS_REFUSE(err,
                         "%s: this model answers for each pixel; end the name in .h5 or .npy, or "
                         "for PNG masks of photos, name a folder",
                         path);
    if (ls_is_read_from(self->order.dataset, path))
        return LS_REFUSE(err, "%s: is also an input, and would be lost; give --out another name",
                         path);
    return self->format->open(&self->output, &self->order, err);
}

static int predict(writing *self, ls_session *session, ls_error *err) {
    ls_comm *comm = session->job->comm;
    const ls_source *source = &session->problem.inference;
    LS_TRY(ls_comm_agree(comm, ls_comm_rank(comm) ? 0 : open_output(self, err), err));
    session->problem.result_bytes += self->format->bytes(&self->order);
    LS_TRY(ls_session_start(session, NULL, err));
    LS_TRY(ls_weights_load(&session->runner, &session->weights, 0, err));
    LS_TRY(ls_infer_tiles(&session->runner, ls_loader_tiler(session->inference_loader),
                          &session->job->log,
                          &(ls_tiled_pass){"predict", write_piece, self, .on_rank_0 = true}, err));
    LS_TRY(ls_comm_agree(comm, self->output ? self->format->publish(self->output, err) : 0, err));
    ls_say(&session->job->log, LOCKSTEP_INFO, "wrote %s to %s",
           ls_counted(ls_subset_samples(source->dataset, source->subset), "prediction").text,
           self->order.path);
    return 0;
}

static const ls_mask_format *format_for(const char *path) {
    if (ls_predictions_are_hdf5(path)) return &ls_masks_as_hdf5;
    return ls_names_npy(path) ? &ls_masks_as_npy : &ls_masks_as_pngs;
}

int ls_predict_masks(ls_session *session, const char *path, ls_error *err) {
    const ls_source *source = &session->problem.inference;
    int64_t outputs = session->network.outputs;
    writing self = {{path, source->dataset, source->subset, session->settings.training.loss.answer,
                     outputs, &session->classes, session->record.masks,
                     ls_piece_size(source->dataset, &source->form, outputs)},
                    .format = format_for(path)};
    for (int64_t c = 0; c < session->classes.count; c++)
        self.values[c] = (uint16_t)ls_value_of_class(&session->classes, c);
    int status = predict(&self, session, err);
    self.format->close(self.output);
    return status;
}
