/* page.c: lockstep_report, which makes one page of a run's folder, with no script and no link. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/embedded.h"
#include "base/file.h"
#include "base/locale.h"
#include "config/yaml.h"
#include "data/output.h"
#include "report/chart.h"
#include "report/page.h"
#include "report/sections.h"

#define PAGE_START                                                         \
    "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"              \
    "<meta name=viewport content='width=device-width, initial-scale=1'>\n" \
    "<meta http-equiv=Content-Security-Policy "                            \
    "content=\"default-src 'none'; "
#define PAGE_SOURCES "img-src data:; style-src 'unsafe-inline'\">\n<title>"
#define TITLE_END " &middot; Lockstep</title>\n"

extern const ls_embedded ls_page_styles[];

typedef struct {
    const char *folder;
    ls_history *history;
    json_t *summary; /* NULL until the run has ended once */
    char *config;
    ls_pool pool;
} run_files;

static const ls_chart charts[] = {
    {"Loss", .lines = {{LS_STEP_LOSS, "step", "faint"},
                       {LS_EPOCH_LOSS, "epoch mean", "c0"},
                       {LS_CURVE_OF(LOSS), "validation", "c1"}}},
    {"Accuracy",
     .lines = {{LS_CURVE_OF(ACCURACY), "validation", "c1"}, {LS_CURVE_OF(TOP5), "top 5", "c2"}},
     .is_share = true},
    {"Precision, recall and F1",
     .lines = {{LS_CURVE_OF(PRECISION), "precision", "c2"},
               {LS_CURVE_OF(RECALL), "recall", "c3"},
               {LS_CURVE_OF(F1), "F1", "c1"}},
     .is_share = true},
    {"AUC", .lines = {{LS_CURVE_OF(AUC), "validation", "c1"}}, .is_share = true},
    {"Mean absolute error", .lines = {{LS_CURVE_OF(MAE), "validation", "c1"}}},
    {"R&sup2;", .lines = {{LS_CURVE_OF(R2), "validation", "c1"}}},
    {"Dice, mean of the classes", .lines = {{LS_CURVE_OF(DICE), "validation", "c1"}}},
    {"Learning rate", .lines = {{LS_LEARNING_RATE, "step", "c0"}}},
    {"Samples per second", .lines = {{LS_SAMPLES_PER_SECOND, "all ranks", "c0"}}},
};

static int read_run(run_files *run, ls_error *err) {
    LS_TRY(LS_NEW(run->history, 1, &run->pool, err));
    LS_TRY(ls_history_read(run->history, run->folder, err));
    ls_path config = ls_path_in(run->folder, "config.yaml");
    int64_t size;
    if (!access(config.text, F_OK))
        LS_TRY(ls_file_read(&run->config, &size, config.text, LS_LARGEST_CONFIG, &run->pool, err));

    ls_path summary = ls_path_in(run->folder, "summary.json");
    json_error_t cause;
    if (access(summary.text, F_OK) || (run->summary = json_load_file(summary.text, 0, &cause)))
        return 0;
    return LS_REFUSE(err, "%s, line %d: %s; remove it, and repeat the train command", summary.text,
                     cause.line, cause.text);
}

static void put_head(FILE *out, const run_files *run) {
    ls_markup(out, PAGE_START PAGE_SOURCES);
    ls_markup_text(out, run->folder);
    ls_markup(out, TITLE_END "<style>\n%s</style>\n<h1>", ls_page_styles->text);
    ls_markup_text(out, run->folder);
    ls_markup(out, "</h1>\n<p class=note>");
    if (!run->summary) {
        ls_markup(out, "This run has not ended. Memory, time and the confusion matrix appear "
                       "once it has.</p>\n");
        return;
    }
    int64_t ranks = (int64_t)json_array_size(json_object_get(run->summary, "ranks"));
    ls_markup(out, "Trained on %s with the ", ls_counted(ranks, "rank").text);
    ls_markup_text(out, ls_json_text(run->summary, "backend"));
    ls_markup(out, " back end. Weights digest <code>");
    ls_markup_text(out, ls_json_text(run->summary, "weights_digest"));
    ls_markup(out, "</code>.");
    double ended = ls_json_number(run->summary, "steps");
    if (ended < run->history->steps)
        ls_markup(out, " That was at step %s; only the curves show the steps since.",
                  ls_grouped_text(ended).text);
    ls_markup(out, "</p>\n");
}

static void put_tile(FILE *out, ls_phrase figure, const char *meaning) {
    ls_markup(out, "<li><b>%s</b>%s\n", figure.text, meaning);
}

static void put_tiles(FILE *out, const ls_history *history) {
    static const struct {
        const char *meaning;
        ls_curve_kind curve;
        bool is_share;
    } lasts[] = {{"last validation accuracy", LS_CURVE_OF(ACCURACY), true},
                 {"top 5", LS_CURVE_OF(TOP5), true},
                 {"precision", LS_CURVE_OF(PRECISION), true},
                 {"recall", LS_CURVE_OF(RECALL), true},
                 {"F1", LS_CURVE_OF(F1), true},
                 {"AUC", LS_CURVE_OF(AUC), true},
                 {"last validation MAE", LS_CURVE_OF(MAE), false},
                 {"R&sup2;", LS_CURVE_OF(R2), false}};
    const ls_curve *validation = &history->curves[LS_CURVE_OF(LOSS)];
    const ls_curve *loss = &history->curves[LS_EPOCH_LOSS];
    double seconds = history->curves[LS_EPOCH_SECONDS].sum;
    ls_markup(out, "<ul class=tiles>\n");
    for (int i = 0; i < LS_COUNT(lasts); i++) {
        const ls_curve *curve = &history->curves[lasts[i].curve];
        if (curve->count)
            put_tile(out, ls_figure_text(curve->latest.value, lasts[i].is_share), lasts[i].meaning);
    }
    if (validation->count)
        put_tile(out, ls_figure_text(validation->lowest.value, false),
                 ls_phrase_of("lowest validation loss, at step %s",
                              ls_grouped_text(validation->lowest.step).text)
                     .text);
    if (loss->count) put_tile(out, ls_figure_text(loss->latest.value, false), "last epoch's loss");
    put_tile(out, ls_grouped_text(history->steps),
             ls_phrase_of("steps, to epoch %s", ls_grouped_text(history->epochs).text).text);
    if (seconds > 0 && seconds < 1e12)
        put_tile(out, ls_duration_text(seconds),
                 ls_phrase_of("for %s samples",
                              ls_grouped_text(history->curves[LS_EPOCH_SAMPLES].sum).text)
                     .text);
    ls_markup(out, "</ul>\n");
}

static void put_page(FILE *out, const run_files *run) {
    put_head(out, run);
    put_tiles(out, run->history);
    ls_markup(out, "<div class=columns>\n");
    for (int i = 0; i < LS_COUNT(charts); i++)
        ls_chart_draw(out, &charts[i], run->history);
    ls_markup(out, "</div>\n");
    ls_section_confusion(out, run->summary);
    ls_section_mistakes(out, run->summary);
    ls_section_masks(out, run->summary);
    ls_section_memory(out, run->summary);
    ls_section_time(out, run->summary);
    ls_section_ranks(out, run->summary);
    if (!run->config) return;
    ls_markup(out, "<details><summary>config.yaml</summary><pre>");
    ls_markup_text(out, run->config);
    ls_markup(out, "</pre></details>\n");
}

static int write_page(const run_files *run, const char *path, ls_error *err) {
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (out) put_page(out, run);
    bool whole = out && !ferror(out);
    if (out && fclose(out)) whole = false;
    ls_draft draft = {0};
    int status = whole ? ls_draft_open_output(&draft, path, err)
                       : LS_FAIL(err, "no memory left for the report");
    if (!status) status = ls_draft_write(&draft, text, (int64_t)length, err);
    if (!status) status = ls_draft_publish(&draft, err);
    ls_draft_close(&draft);
    free(text);
    return status;
}

bool ls_is_report(const char *path) {
    char start[2 * PATH_MAX];
    (void)ls_file_start(start, sizeof start, path);
    return !strncmp(start, PAGE_START, strlen(PAGE_START)) && strstr(start, TITLE_END);
}

static int check_output(const lockstep_job *job, const char *folder, const char *out,
                        ls_error *err) {
    static const char *const inputs[] = {"metrics.jsonl", "config.yaml", "summary.json"};
    if (!ls_ends_with(out, ".html") && !ls_ends_with(out, ".htm") && !ls_is_stream(out))
        return LS_REFUSE(err, "%s: report writes HTML; give a name that ends in .html", out);
    for (int i = 0; i < LS_COUNT(inputs); i++) {
        ls_path input = ls_path_in(folder, inputs[i]);
        LS_TRY(ls_spare_inputs(out, (lockstep_strings){(const char *[]){input.text}, 1}, err));
    }
    if (!ls_output_is_taken(job, out) || ls_is_report(out)) return 0;
    return ls_refuse_output(out, "a page that report wrote", err);
}

int lockstep_report(lockstep_job *job, const char *folder, const char *out, lockstep_error *err) {
    LS_USE_C_LOCALE;
    LS_TRY(ls_job_require_alone(job, "report", err));
    ls_path usual = ls_path_in(folder, "report.html");
    if (!out) out = usual.text;
    LS_TRY(check_output(job, folder, out, err));
    run_files run = {.folder = folder};
    int status = read_run(&run, err);
    if (!status) status = write_page(&run, out, err);
    if (!status) ls_say(&job->log, LOCKSTEP_INFO, "wrote %s", out);
    json_decref(run.summary);
    ls_pool_free(&run.pool);
    return status;
}
