/* scaling.c: a session's mean and std, and the units that its data must be in. */
#include <math.h>

#include "run/sources.h"

enum { MOST_CHANNELS = 4096 }; /* a vector's values are all channels, and a config holds no more */

static const double imagenet_numbers[] = {0.485, 0.456, 0.406, 0.229, 0.224, 0.225};
static const ls_spread imagenet = {
    {imagenet_numbers, 3}, {imagenet_numbers + 3, 3}, .divisor = 255};

static int agree(const ls_session *session, int status, ls_error *err) {
    return ls_comm_agree(session->job->comm, status, err);
}

int ls_check_normalization(const ls_session *session, ls_error *err) {
    const ls_data_settings *data = &session->settings.data;
    int64_t channels = session->network.input.shape.c;
    bool bad_mean = data->mean.count != 1 && data->mean.count != channels;
    if (!bad_mean && (data->std.count == 1 || data->std.count == channels)) return 0;
    return LS_REFUSE(err, "%s has %d numbers for %s; give one, or one for each",
                     bad_mean ? "mean" : "std", bad_mean ? data->mean.count : data->std.count,
                     ls_counted(channels, "channel").text);
}

/* Makes one channel of very many. */
static int pool_channels(ls_spread *spread, ls_pool *pool, ls_error *err) {
    int count = spread->mean.count;
    if (count <= MOST_CHANNELS) return 0;
    double *both;
    LS_TRY(LS_NEW(both, 2, pool, err));
    for (int c = 0; c < count; c++)
        both[0] += spread->mean.items[c];
    both[0] /= count;
    for (int c = 0; c < count; c++)
        both[1] += pow(spread->std.items[c], 2) + pow(spread->mean.items[c] - both[0], 2);
    both[1] = sqrt(both[1] / count);
    spread->mean = (ls_numbers){both, 1};
    spread->std = (ls_numbers){both + 1, 1};
    return 0;
}

/* What to normalize with, if that is measured. */
static int make_usable(ls_spread *spread, ls_pool *pool, ls_error *err) {
    double *std;
    LS_TRY(LS_NEW(std, spread->std.count, pool, err));
    for (int c = 0; c < spread->std.count; c++)
        std[c] = ls_usable_std(spread->std.items[c]);
    spread->std.items = std;
    return pool_channels(spread, pool, err);
}

/* As a first convolution's filters are: averaged for one channel, and otherwise repeated. */
static int fit_to_channels(ls_numbers *numbers, int64_t channels, ls_pool *pool, ls_error *err) {
    if (numbers->count <= 1 || numbers->count == channels) return 0;
    int count = channels > MOST_CHANNELS ? 1 : (int)channels;
    double *items;
    LS_TRY(LS_NEW(items, count, pool, err));
    for (int c = 0; count > 1 && c < count; c++)
        items[c] = numbers->items[c % numbers->count];
    for (int c = 0; count == 1 && c < numbers->count; c++)
        items[0] += numbers->items[c] / numbers->count;
    *numbers = (ls_numbers){items, count};
    return 0;
}

static int fit_spread(ls_spread *spread, ls_session *session, ls_error *err) {
    int64_t channels = session->network.input.shape.c;
    LS_TRY(fit_to_channels(&spread->mean, channels, &session->pool, err));
    return fit_to_channels(&spread->std, channels, &session->pool, err);
}

/* No measurement ends after four decimals. */
static bool are_round(ls_numbers numbers) {
    for (int i = 0; i < numbers.count; i++)
        if (fabs(remainder(numbers.items[i], 1e-4)) > 1e-12) return false;
    return true;
}

/* Format 1 has only `mean` and `std`, and a `std` of 1 says nothing of the training data. */
int ls_spread_of_model(ls_spread *spread, const ls_metadata *metadata, ls_pool *pool,
                       ls_error *err) {
    *spread = metadata->record.spread;
    spread->bounded = spread->divisor > 1;
    if (metadata->record.known) return 0;
    const ls_data_settings *data = &metadata->settings.data;
    int count = (int)ls_max(data->mean.count, data->std.count);
    double *mean;
    LS_TRY(LS_NEW(mean, 2 * (int64_t)count, pool, err));
    *spread = (ls_spread){
        {mean, count}, {mean + count, count}, .divisor = 255, .stated = are_round(data->std)};
    for (int c = 0; c < count; c++) {
        if (data->std.items[c % data->std.count] == 1) continue;
        mean[c] = data->mean.items[c % data->mean.count];
        mean[count + c] = data->std.items[c % data->std.count];
        if (mean[c] < 0 || mean[c] > 1 || mean[count + c] > 1) spread->divisor = 1;
    }
    return 0;
}

/* `remedy` says how to go on with the data as it is. */
static int compare(ls_spread found, const ls_spread *trained, const char *name, const char *remedy,
                   ls_pool *pool, ls_error *err) {
    if (!trained->mean.count) return 0;
    LS_TRY(pool_channels(&found, pool, err));
    if (!ls_compare_spreads(&found, trained, err)) return 0;
    ls_error_place(err, "%s", name);
    ls_append(err->message, sizeof err->message,
              "; give it in the type and units of the training data%s", remedy);
    return err->status;
}

ls_numbers ls_session_fill(const ls_session *session) {
    return session->units.mean.count && session->record.known ? session->units.mean
                                                              : session->settings.data.mean;
}

int ls_meet_units(ls_session *session, ls_error *err) {
    ls_dataset *dataset = session->inference;
    if (ls_dataset_describe(dataset)->form.stored == LS_I32) return 0;
    if (session->units.mean.count && session->settings.data.check_units) {
        ls_spread found;
        const char *name = ls_dataset_name(dataset);
        const char *remedy = session->training ? ", or if it is in those, set check_units=false"
                                               : ", or say how to scale it with mean= and std=, or "
                                                 "if it is in those, set check_units=false";
        LS_TRY(ls_dataset_measure(&found, dataset, err));
        LS_TRY(agree(session, compare(found, &session->units, name, remedy, &session->pool, err),
                     err));
    }
    ls_dataset_fill_gaps(dataset, ls_session_fill(session));
    return 0;
}

static int take_inherited(ls_spread *chosen, ls_session *session, const ls_spread *measured,
                          bool from_parent, ls_error *err) {
    ls_spread trained = *chosen = imagenet;
    if (from_parent) {
        chosen->mean = session->parent.settings.data.mean;
        chosen->std = session->parent.settings.data.std;
        LS_TRY(ls_spread_of_model(&trained, &session->parent, &session->pool, err));
    }
    LS_TRY(fit_spread(chosen, session, err));
    LS_TRY(fit_spread(&trained, session, err));
    const ls_data_settings *data = &session->settings.data;
    if (data->std.count || !data->check_units) return 0;
    return compare(*measured, &trained, data->train.items[0],
                   ", or set normalize=measured, or mean and std", &session->pool, err);
}

static int choose(ls_spread *chosen, ls_session *session, const ls_spread *measured,
                  ls_error *err) {
    static const double zero = 0, one = 1;
    const ls_model_settings *model = &session->settings.model;
    ls_normalize how = session->settings.data.normalize;
    if (!how && session->has_parent) return take_inherited(chosen, session, measured, true, err);
    if (how == LS_IMAGENET || (!how && model->weights && ls_is_for_imagenet(model->preset)))
        return take_inherited(chosen, session, measured, false, err);
    if (!how && (model->weights || model->onnx))
        return LS_REFUSE(err,
                         "%s does not say how its inputs were scaled; set normalize to imagenet, "
                         "none (as read: 0 to 1 for pixels) or measured, or give mean and std",
                         model->weights ? model->weights : model->onnx);
    *chosen = (ls_spread){.mean = {&zero, 1}, .std = {&one, 1}};
    if (how == LS_UNSCALED) return 0;
    *chosen = *measured;
    return make_usable(chosen, &session->pool, err);
}

/* Format 1 took NetCDF's packed numbers as they were stored, so its mean and std are in those. */
static int migrate_to_unpacked(ls_session *session, ls_error *err) {
    const ls_dataset_facts *facts = ls_dataset_describe(session->training);
    ls_data_settings *data = &session->settings.data;
    if (facts->unpacking.scale == 1 && facts->unpacking.offset == 0) return 0;
    if (!(facts->unpacking.scale > 0))
        return LS_REFUSE(err,
                         "%s: the run being resumed ignored its scale_factor and add_offset, and "
                         "so learnt from other values; use --restart",
                         data->train.items[0]);
    double *items;
    LS_TRY(LS_NEW(items, (int64_t)data->mean.count + data->std.count, &session->pool, err));
    for (int c = 0; c < data->mean.count; c++)
        items[c] = data->mean.items[c] * facts->unpacking.scale + facts->unpacking.offset;
    for (int c = 0; c < data->std.count; c++)
        items[data->mean.count + c] = data->std.items[c] * facts->unpacking.scale;
    data->mean.items = items;
    data->std.items = items + data->mean.count;
    return 0;
}

static int settle(ls_session *session, const ls_spread *measured, ls_error *err) {
    ls_data_settings *data = &session->settings.data;
    session->record.spread = *measured;
    LS_TRY(pool_channels(&session->record.spread, &session->pool, err));
    if (session->resumes && !session->parent.record.known)
        LS_TRY(migrate_to_unpacked(session, err));
    if (!data->mean.count || !data->std.count) {
        ls_spread chosen;
        LS_TRY(choose(&chosen, session, measured, err));
        if (!data->mean.count) data->mean = chosen.mean;
        if (!data->std.count) data->std = chosen.std;
    }
    return ls_check_normalization(session, err);
}

int ls_session_normalize(ls_session *session, ls_error *err) {
    if (session->network.input.stored == LS_I32) return 0;
    ls_spread measured = session->parent.record.spread;
    if (!session->resumes || !measured.mean.count)
        LS_TRY(ls_dataset_measure(&measured, session->training, err));
    LS_TRY(agree(session, settle(session, &measured, err), err));
    session->units = session->record.spread;
    session->units.bounded = session->units.divisor > 1;
    ls_dataset_fill_gaps(session->training, ls_session_fill(session));
    return session->inference ? ls_meet_units(session, err) : 0;
}
