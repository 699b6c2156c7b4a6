/* eval.c: lockstep_eval. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/answer.h"
#include "base/locale.h"
#include "data/predictions.h"
#include "data/text/unicode.h"
#include "eval/evaluate.h"
#include "run/session.h"
#include "run/weights.h"

enum { LARGEST_MATRIX_SHOWN = 20 };
enum { BYTES_PER_CLASS = 1280 }; /* its row, in a JSON tree and in text */

enum { WIDEST_NAME = 96, WIDEST_HEADING = 6 }; /* in columns of a terminal */

/* Cuts or pads a name to `width`, on the left if it is a heading. */
static void print_name(FILE *out, const char *name, int width, bool heading) {
    ls_text_extent fit = ls_fit_text(name, width);
    int gap = width - fit.columns;
    (void)fprintf(out, "%*s%.*s%*s", heading ? gap + 1 : 0, "", fit.bytes, name, heading ? 0 : gap,
                  "");
}

static const char *name_in(const json_t *names, int64_t c) {
    return json_string_value(json_array_get(names, (size_t)c));
}

static json_t *number_or_null(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

static void describe_metrics(ls_reply *reply, const ls_measurement *measured) {
    (void)fprintf(reply->text, "%-9s %" PRId64 "\n", "samples", measured->samples);
    json_object_set_new(reply->json, "samples", json_integer(measured->samples));
    for (ls_metric_kind kind = 0; kind < LS_METRICS; kind++) {
        if (!ls_is_reported(measured, kind)) continue;
        double value = measured->values[kind];
        if (measured->metrics >> kind & 1)
            (void)fprintf(reply->text, "%-9s %s\n", ls_metric_names[kind],
                          ls_metric_text(kind, value).text);
        json_object_set_new(reply->json, ls_metric_names[kind], number_or_null(value));
    }
}

static void name_positive_class(ls_reply *reply, const ls_classes *classes,
                                const ls_scoreboard *board) {
    json_t *names = ls_class_names_json(classes);
    (void)fprintf(reply->text, "Precision, recall and F1 are those of positive_class=%s\n",
                  name_in(names, board->positive));
    json_object_set(reply->json, "positive_class", json_array_get(names, (size_t)board->positive));
    json_decref(names);
}

static json_t *describe_class(ls_reply *reply, const ls_scoreboard *board, const char *name,
                              int64_t c) {
    const ls_class_counts *of = &board->classes[c];
    const struct {
        ls_metric_kind kind;
        bool defined;
    } columns[] = {{LS_RECALL_METRIC, of->actual},
                   {LS_PRECISION_METRIC, of->predicted},
                   {LS_F1_METRIC, of->actual || of->predicted}};
    json_t *row = json_pack("{ss sI}", "class", name, "samples", (json_int_t)of->actual);
    (void)fprintf(reply->text, " %8" PRId64, of->actual);
    for (int i = 0; i < LS_COUNT(columns); i++) {
        ls_metric_kind kind = columns[i].kind;
        double value = columns[i].defined ? ls_metric_table[kind].of_output(board, c) : NAN;
        (void)fprintf(reply->text, " %*s", kind == LS_PRECISION_METRIC ? 9 : 7,
                      ls_metric_text(kind, value).text);
        json_object_set_new(row, ls_metric_names[kind], number_or_null(value));
    }
    return row;
}

static void describe_classes(ls_reply *reply, const ls_classes *classes,
                             const ls_evaluation *result) {
    json_t *names = ls_class_names_json(classes);
    int width = (int)strlen("class");
    for (int64_t c = 0; c < classes->count; c++)
        width = (int)ls_max(width, ls_fit_text(name_in(names, c), WIDEST_NAME).columns);
    bool shows_matrix = classes->count <= LARGEST_MATRIX_SHOWN;
    (void)fprintf(reply->text, "\n%-*s %8s %7s %9s %7s%s", width, "class", "samples", "recall",
                  "precision", "f1", shows_matrix ? "  taken for:" : "");
    for (int64_t c = 0; shows_matrix && c < classes->count; c++)
        print_name(reply->text, name_in(names, c), WIDEST_HEADING, true);

    json_t *rows = json_array(), *matrix = result->confusion ? json_array() : json_null();
    for (int64_t c = 0; c < classes->count; c++) {
        (void)fputs("\n", reply->text);
        print_name(reply->text, name_in(names, c), width, false);
        json_array_append_new(rows, describe_class(reply, &result->board, name_in(names, c), c));
        if (shows_matrix) (void)fputs("            ", reply->text);
        if (!result->confusion) continue;
        json_t *row = json_array();
        for (int64_t taken = 0; taken < classes->count; taken++) {
            int64_t count = result->confusion[c * classes->count + taken];
            json_array_append_new(row, json_integer(count));
            if (shows_matrix) (void)fprintf(reply->text, " %6" PRId64, count);
        }
        json_array_append_new(matrix, row);
    }
    (void)fputs("\n", reply->text);
    json_decref(names);
    json_object_set_new(reply->json, "per_class", rows);
    json_object_set_new(reply->json, "confusion", matrix);
}

static void describe_masks(ls_reply *reply, const ls_classes *classes,
                           const ls_measurement *measured) {
    if (!measured->mask_classes) return;
    json_t *names = ls_class_names_json(
        classes->count ? classes : &(ls_classes){.count = measured->mask_classes});
    (void)fprintf(reply->text, "\n%-6s %7s %7s\n", "class", "dice", "iou");
    for (int64_t c = 0; c < measured->mask_classes; c++) {
        print_name(reply->text, name_in(names, c), WIDEST_HEADING, false);
        for (int i = 0; i < LS_MASK_METRICS; i++)
            (void)fprintf(reply->text, " %7s",
                          ls_metric_text(LS_FIRST_MASK_METRIC + i, measured->by_class[i][c]).text);
        (void)fputs("\n", reply->text);
    }
    json_object_set_new(reply->json, "classes", names);
    ls_put_class_metrics(reply->json, measured);
}

/* A name is in two trees and in the JSON, which is copied. The text pads it, and grows by halves.
 */
static int64_t printed_name_bytes(const ls_classes *classes) {
    int64_t letters = 0, longest = 0;
    for (int64_t c = 0; classes->names && c < classes->count; c++) {
        int64_t length = (int64_t)strlen(classes->names[c]);
        letters += length;
        longest = ls_max(longest, length);
    }
    return 4 * letters + 2 * classes->count * ls_min(longest, WIDEST_NAME);
}

static int evaluate(ls_reply *reply, ls_evaluation *result, ls_session *session,
                    const lockstep_model_request *request, ls_error *err) {
    if (!request->files.count)
        return ls_comm_agree(session->job->comm, LS_REFUSE(err, "eval needs data; name a file"),
                             err);
    LS_TRY(ls_session_for_model(session, request, true, err));
    int64_t classes = session->network.input.masked ? 0 : session->classes.count;
    session->problem.result_bytes += ls_evaluation_room_of(session).bytes +
                                     classes * BYTES_PER_CLASS +
                                     printed_name_bytes(&session->classes);
    LS_TRY(ls_session_start(session, NULL, err));
    LS_TRY(ls_weights_load(&session->runner, &session->weights, 0, err));

    LS_TRY(ls_evaluation_open(result, session, err));
    LS_TRY(ls_evaluate(result, "eval", err));
    if (!isfinite(ls_loss_of(&result->measured)))
        return ls_comm_agree(session->job->comm,
                             LS_REFUSE(err, "%s: " LS_NOT_FINITE_TEXT, request->model), err);

    describe_metrics(reply, &result->measured);
    if (ls_has_positive_class(session))
        name_positive_class(reply, &session->classes, &result->board);
    describe_masks(reply, &session->classes, &result->measured);
    if (classes) describe_classes(reply, &session->classes, result);
    return 0;
}

int lockstep_eval(lockstep_answer *answer, lockstep_job *job, const lockstep_model_request *request,
                  lockstep_error *err) {
    LS_USE_C_LOCALE;
    ls_session session = {.job = job};
    ls_evaluation result = {0};
    ls_reply reply;
    int status = ls_reply_open(&reply, answer, err);
    if (!status) status = evaluate(&reply, &result, &session, request, err);
    if (status == LOCKSTEP_STOPPED) job->log.stop_requested = false;
    ls_evaluation_close(&result);
    ls_session_close(&session);
    return ls_reply_close(&reply, status, err);
}
