#include "run/weights.h"

#include <math.h>
#include <string.h>
#include <zlib.h>

#include "kernels/convert.h"
#include "kernels/random.h"
#include "model/parameters.h"
#include "plan/shards.h"
#include "run/sharding.h"
#include "run/target_units.h"

enum { LONGEST_NAME = 4096 };

void ls_sink_write(ls_sink *sink, const void *bytes, int64_t size) {
    if (!sink->draft.open || sink->failure.status) return;
    sink->checksum = (uint32_t)crc32_z(sink->checksum, bytes, (size_t)size);
    (void)ls_draft_write(&sink->draft, bytes, size, &sink->failure);
}

/* ---- Pieces ---- */

/* Moves `piece` on, through a parameter's elements. It starts zeroed. */
static bool next_piece(ls_span *piece, const ls_runner *runner, const ls_parameter *parameter) {
    int64_t room = ls_transfer_bytes(runner->plan, runner->problem, LS_FOR_STAGING) / 4;
    int64_t length = room - room % ls_parameter_row(parameter);
    *piece = (ls_span){piece->end, ls_min(parameter->count, piece->end + length)};
    ls_comm_pulse(runner->comm);
    return piece->first < piece->end;
}

/* Each row of `from` is [outer][inner], and becomes [inner][outer]. */
static void transpose_rows(float *to, const float *from, int64_t count, int64_t outer,
                           int64_t inner) {
    if (outer == 1 || inner == 1) {
        memcpy(to, from, (size_t)count * sizeof *to);
        return;
    }
    for (int64_t row = 0; row < count; row += outer * inner)
        for (int64_t i = 0; i < inner; i++)
            for (int64_t o = 0; o < outer; o++)
                *to++ = from[row + o * inner + i];
}

static bool all_finite(const float *values, int64_t count) {
    bool finite = true;
    for (int64_t i = 0; i < count; i++)
        finite &= (bool)isfinite(values[i]);
    return finite;
}

/* Into the staging buffer, which may hold fresh values for what the tensor lacks. */
static int read_piece(ls_runner *runner, const ls_tensor_file *file, const char *name,
                      const ls_parameter *parameter, ls_span piece, ls_error *err) {
    float *staging = runner->transfers[LS_FOR_STAGING],
          *stored = runner->transfers[LS_FOR_REORDERING];
    int64_t count = piece.end - piece.first;
    const ls_stored_tensor *tensor = ls_find_match(file, name, parameter);
    if (!tensor) return LS_REFUSE(err, "%s is damaged: it lacks %s", file->path, name);
    if (tensor->rows)
        transpose_rows(stored, staging, count, parameter->pixels, parameter->channels);
    LS_TRY(ls_read_adapted(stored, file, tensor, parameter, piece, err));
    if (name == parameter->name && !all_finite(stored, count))
        return LS_REFUSE(err, "%s: %s holds NaN or infinity; use other weights", file->path, name);
    transpose_rows(staging, stored, count, parameter->channels, parameter->pixels);
    return 0;
}

/* A piece of a parameter, or of one of its moments, on its way through the staging buffer. */
typedef struct {
    ls_region region;
    int moment;
    ls_span span; /* of the flat parameters */
} staged_piece;

static staged_piece stage(ls_region region, int moment, const ls_parameter *parameter,
                          ls_span piece) {
    return (staged_piece){
        region, moment, {parameter->first + piece.first, parameter->first + piece.end}};
}

static float *place_of(const ls_runner *runner, staged_piece piece, ls_holding held) {
    return (float *)runner->transfers[LS_FOR_STAGING] + (held.span.first - piece.span.first);
}

/* Copies what this rank holds of the piece into its arena, or out of that. */
static int copy_own(ls_runner *runner, staged_piece piece, bool inward, ls_error *err) {
    int64_t skipped = 4 * ls_length(runner->plan->optimizer.shard) * piece.moment;
    LS_EACH_HOLDING(held, runner->plan, piece.region, piece.span) {
        if (held.owner != LS_EVERY_RANK && held.owner != ls_comm_rank(runner->comm)) continue;
        float *staged = place_of(runner, piece, held);
        int64_t offset = skipped + held.offset, bytes = 4 * ls_length(held.span);
        LS_TRY(inward ? ls_runner_put(runner, piece.region, offset, staged, bytes, err)
                      : ls_runner_get(runner, staged, piece.region, offset, bytes, err));
    }
    return ls_runner_wait(runner, err);
}

/* From rank 0's staging buffer to the ranks that hold it, given how filling that went. */
static int hand_out(ls_runner *runner, int status, staged_piece piece, ls_error *err) {
    LS_TRY(ls_comm_agree(runner->comm, status, err));
    LS_TRY(ls_comm_broadcast(runner->comm, runner->transfers[LS_FOR_STAGING],
                             4 * ls_length(piece.span), 0, err));
    return copy_own(runner, piece, true, err);
}

/* Into every rank's staging buffer. */
static int collect(ls_runner *runner, staged_piece piece, ls_error *err) {
    LS_TRY(copy_own(runner, piece, false, err));
    LS_EACH_HOLDING(held, runner->plan, piece.region, piece.span)
        if (held.owner != LS_EVERY_RANK)
            LS_TRY(ls_comm_broadcast(runner->comm, place_of(runner, piece, held),
                                     4 * ls_length(held.span), held.owner, err));
    return 0;
}

static void write_piece(ls_sink *sink, ls_runner *runner, const ls_parameter *parameter,
                        int64_t count) {
    float *stored = runner->transfers[LS_FOR_REORDERING];
    if (!sink->draft.open) return;
    transpose_rows(stored, runner->transfers[LS_FOR_STAGING], count, parameter->pixels,
                   parameter->channels);
    ls_sink_write(sink, stored, 4 * count);
}

/* ---- Weights ---- */

/* On one rank, as hosts' maths libraries may differ in the last bit. */
static int make_piece(ls_runner *runner, const ls_tensor_file *file, int index, ls_span piece,
                      int64_t seed, ls_error *err) {
    const ls_network *network = runner->problem->network;
    const ls_parameter *parameter = &network->parameters[index];
    const ls_stored_tensor *tensor = ls_find_match(file, parameter->name, parameter);
    bool fresh = !file->path || (file->adapted && !tensor) ||
                 (parameter->units && runner->problem->renews_last_layer);
    if (fresh || (tensor && tensor->rows))
        ls_parameter_initialize(runner->transfers[LS_FOR_STAGING], network, index, piece, seed);
    if (fresh) return 0;
    LS_TRY(read_piece(runner, file, parameter->name, parameter, piece, err));
    ls_to_standard_units(runner->transfers[LS_FOR_STAGING], runner->problem, parameter, piece);
    return 0;
}

int ls_weights_load(ls_runner *runner, const ls_tensor_file *file, int64_t seed, ls_error *err) {
    const ls_network *network = runner->problem->network;
    for (int i = 0; i < network->parameter_count; i++) {
        const ls_parameter *parameter = &network->parameters[i];
        for (ls_span piece = {0}; next_piece(&piece, runner, parameter);) {
            int status =
                ls_comm_rank(runner->comm) ? 0 : make_piece(runner, file, i, piece, seed, err);
            LS_TRY(hand_out(runner, status, stage(LS_IN_WEIGHTS, 0, parameter, piece), err));
        }
    }
    return 0;
}

void ls_weights_declare(ls_header *header, const ls_network *network) {
    for (int i = 0; i < network->parameter_count; i++) {
        const ls_parameter *parameter = &network->parameters[i];
        ls_header_add(header, parameter->name, "F32", parameter->shape.at, parameter->shape.rank);
    }
}

static int compare_digests(uint64_t digest, ls_comm *comm, ls_error *err) {
    uint64_t first = digest;
    LS_TRY(ls_comm_broadcast(comm, &first, sizeof first, 0, err));
    int status = first == digest ? 0
                                 : LS_FAIL(err, "its weights differ from rank 0's, so nothing was "
                                                "saved; use one build and one kind of processor on "
                                                "all hosts, and check that host's memory");
    return ls_comm_agree(comm, status, err);
}

int ls_weights_write(uint64_t *digest, ls_sink *sink, ls_runner *runner, ls_error *err) {
    const ls_network *network = runner->problem->network;
    float *staging = runner->transfers[LS_FOR_STAGING];
    int64_t position = 0;
    int status = 0;
    *digest = 0;
    for (int i = 0; i < network->parameter_count; i++) {
        const ls_parameter *parameter = &network->parameters[i];
        for (ls_span piece = {0}; next_piece(&piece, runner, parameter);) {
            int64_t count = piece.end - piece.first;
            LS_TRY(collect(runner, stage(LS_IN_WEIGHTS, 0, parameter, piece), err));
            ls_to_data_units(staging, runner->problem, parameter, piece);
            for (int64_t k = 0; k < count; k++)
                *digest += ls_random(ls_float_bits(staging[k]), position++);
            write_piece(sink, runner, parameter, count);
            if (!status && !all_finite(staging, count))
                status = LS_FAIL(err,
                                 "%s is no longer finite, so nothing was saved; lower "
                                 "learning_rate, set clip_norm, or scale the data down",
                                 parameter->name);
        }
    }
    LS_TRY(ls_comm_agree(runner->comm, status, err));
    return compare_digests(*digest, runner->comm, err);
}

/* ---- What only a checkpoint has of each parameter ---- */

enum { FIRST_MOMENT, SECOND_MOMENT, AVERAGE, STANDARDIZED, STATE_KINDS };

typedef struct {
    int number; /* counts through every parameter's every kind */
    const ls_parameter *parameter;
    int kind;
    char name[LONGEST_NAME];
} state_tensor;

static bool is_kept(const state_tensor *tensor, const ls_runner *runner) {
    const ls_parameter *parameter = tensor->parameter;
    bool learns = parameter->learning != LS_NEVER_LEARNS;
    if (tensor->kind == STANDARDIZED) return parameter->units;
    if (tensor->kind == AVERAGE)
        return runner->problem->settings->training.ema > 0 &&
               (learns || parameter->first >= runner->plan->statistics.first);
    return learns && tensor->kind < ls_moment_count(&runner->plan->optimizer);
}

/* Moves `each` on. It starts zeroed. The moments' names end as PyTorch's do. */
static bool next_state(state_tensor *each, const ls_runner *runner) {
    const ls_network *network = runner->problem->network;
    do {
        if (each->number == STATE_KINDS * network->parameter_count) return false;
        each->parameter = &network->parameters[each->number / STATE_KINDS];
        each->kind = each->number++ % STATE_KINDS;
    } while (!is_kept(each, runner));
    *each->name = 0;
    if (each->kind < AVERAGE)
        ls_append(each->name, sizeof each->name, "optimizer.%s.%s", each->parameter->name,
                  ls_moment_name(runner->plan->optimizer.kind, each->kind));
    else
        ls_append(each->name, sizeof each->name, "optimizer.%s.%s", each->parameter->name,
                  each->kind == AVERAGE ? "ema" : "standardized");
    return true;
}

static staged_piece stage_state(const state_tensor *tensor, ls_span piece) {
    if (tensor->kind < AVERAGE) return stage(LS_IN_MOMENTS, tensor->kind, tensor->parameter, piece);
    return stage(tensor->kind == AVERAGE ? LS_IN_AVERAGES : LS_IN_WEIGHTS, 0, tensor->parameter,
                 piece);
}

int ls_state_load(ls_runner *runner, const ls_tensor_file *file, ls_error *err) {
    for (state_tensor each = {0}; next_state(&each, runner);)
        for (ls_span piece = {0}; next_piece(&piece, runner, each.parameter);) {
            int status = ls_comm_rank(runner->comm)
                             ? 0
                             : read_piece(runner, file, each.name, each.parameter, piece, err);
            LS_TRY(hand_out(runner, status, stage_state(&each, piece), err));
        }
    return 0;
}

void ls_state_declare(ls_header *header, const ls_runner *runner) {
    for (state_tensor each = {0}; next_state(&each, runner);)
        ls_header_add(header, each.name, "F32", each.parameter->shape.at,
                      each.parameter->shape.rank);
}

int ls_state_write(ls_sink *sink, ls_runner *runner, ls_error *err) {
    for (state_tensor each = {0}; next_state(&each, runner);)
        for (ls_span piece = {0}; next_piece(&piece, runner, each.parameter);) {
            LS_TRY(collect(runner, stage_state(&each, piece), err));
            write_piece(sink, runner, each.parameter, ls_length(piece));
        }
    return 0;
}

/* ---- Averages ---- */

static int swap_span(ls_runner *runner, ls_span span, ls_error *err) {
    int64_t room = ls_transfer_bytes(runner->plan, runner->problem, LS_FOR_STAGING);
    void *weights = runner->transfers[LS_FOR_STAGING],
         *averages = runner->transfers[LS_FOR_REORDERING];
    for (int64_t done = 0; done < 4 * ls_length(span); done += room) {
        int64_t bytes = ls_min(room, 4 * ls_length(span) - done);
        int64_t own = ls_holding_of(runner->plan, LS_IN_WEIGHTS, span).offset + done;
        int64_t other = ls_holding_of(runner->plan, LS_IN_AVERAGES, span).offset + done;
        LS_TRY(ls_runner_get(runner, weights, LS_IN_WEIGHTS, own, bytes, err));
        LS_TRY(ls_runner_get(runner, averages, LS_IN_AVERAGES, other, bytes, err));
        LS_TRY(ls_runner_wait(runner, err));
        LS_TRY(ls_runner_put(runner, LS_IN_WEIGHTS, own, averages, bytes, err));
        LS_TRY(ls_runner_put(runner, LS_IN_AVERAGES, other, weights, bytes, err));
        LS_TRY(ls_runner_wait(runner, err));
        ls_comm_pulse(runner->comm);
    }
    return 0;
}

int ls_swap_averages(ls_runner *runner, ls_error *err) {
    runner->primed = NULL;
    LS_TRY(swap_span(runner, runner->plan->optimizer.shard, err));
    LS_TRY(swap_span(runner, runner->plan->statistics, err));
    LS_TRY(ls_share_new_weights(runner, LS_UNFROZEN_PHASE, err));
    return ls_runner_wait(runner, err);
}
