/* events.c: what --events prints for a program that drives this one, as a line of JSON each. */
#include <jansson.h>

#include "cli/cli.h"

/* Takes over `event`. A number that is not finite, or text that is not UTF-8, is null in it. */
static void print_event(json_t *event) {
    if (event && !json_dumpf(event, stdout, JSON_COMPACT)) (void)putchar('\n');
    json_decref(event);
}

void cli_print_progress_event(const lockstep_progress *progress) {
    json_t *event = json_pack(
        "{ss ss sI sI so? so?}", "event", "progress", "task", progress->task, "done",
        (json_int_t)progress->done, "total", (json_int_t)progress->total, "samples_per_second",
        json_real(progress->samples_per_second), "seconds_left", json_real(progress->seconds_left));
    if (progress->epochs)
        (void)json_object_update_new(
            event, json_pack("{sI sI so?}", "epoch", (json_int_t)progress->epoch, "epochs",
                             (json_int_t)progress->epochs, "loss", json_real(progress->loss)));
    print_event(event);
}

void cli_print_output_event(const char *folder) {
    print_event(json_pack("{ss so?}", "event", "output", "folder", json_string(folder)));
}

void cli_print_answer_event(const lockstep_answer *answer) {
    print_event(json_pack("{ss so? so?}", "event", "answer", "text", json_string(answer->text),
                          "json", json_loads(answer->json, JSON_ALLOW_NUL, NULL)));
}
