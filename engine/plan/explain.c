#include "plan/explain.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "plan/ladders.h"
#include "plan/work.h"

static const char *const side_names[LS_SIDES] = {"host", "device"};

static const struct {
    const char *title, *meaning;
} part_words[LS_PARTS] = {
    {"weights", "the model"},
    {"gradients", "one sum for each weight that learns"},
    {"optimizer", "momentum or Adam's two moments, and any ema"},
    {"activations", "what layers pass on, for one micro-batch"},
    {"weight copies", "laid out for the kernels, or gathered from other ranks"},
    {"workspace", "the most that a kernel uses of the limit below"},
    {"data buffers", "batches, read-ahead and the shuffle window"},
    {"libraries", "an estimate; a run measures it before step 1"},
};

typedef struct {
    char lines[LS_LADDERS][320];
    bool changes_result[LS_LADDERS];
    int count;
} sacrifices;

static char *next_line(sacrifices *list, bool changes_result) {
    list->changes_result[list->count] = changes_result;
    return list->lines[list->count++];
}

#define NOTE(list, changes_result, ...) \
    ls_append(next_line(list, changes_result), sizeof(list)->lines[0], __VA_ARGS__)

/* The share by which repeated convolutions add to a step's arithmetic, in the worst phase. */
static double repeated_work(const ls_plan *plan) {
    const ls_program *program = plan->phases[ls_last_phase(plan)].micro;
    double work[2] = {1, 0};
    for (const ls_launch *launch = program->launches;
         launch < program->launches + program->launch_count; launch++)
        if (launch->kernel)
            work[launch->repeated] += ls_least_cost(ls_desc_of(launch), 0).operations;
    return work[1] / work[0];
}

static const char *sharding_cost(const ls_explanation *subject) {
    ls_sharding shard = subject->plan->choices.shard;
    if (!subject->problem->training.used)
        return "the weights are sharded, so ranks gather them for every micro-batch";
    if (shard == LS_SHARD_OPTIMIZER)
        return "the optimizer is sharded, so ranks wait for each other's new weights";
    if (shard == LS_SHARD_GRADIENTS)
        return "the gradients and the optimizer are sharded, so ranks send gradients in every "
               "micro-batch";
    return "the weights, the gradients and the optimizer are sharded, so ranks gather weights and "
           "send gradients in every micro-batch";
}

static sacrifices list_sacrifices(const ls_explanation *subject) {
    const ls_choices *had = &subject->plan->choices, *wanted = &subject->finding->preferred;
    sacrifices list = {0};
    if (!had->hoist && had->shard < LS_SHARD_WEIGHTS)
        NOTE(&list, false, "weights are laid out for every micro-batch, which is a little slower");
    if (had->shard) NOTE(&list, false, "%s", sharding_cost(subject));
    if (had->micro_batch < wanted->micro_batch)
        NOTE(&list, false,
             "micro_batch is %" PRId64 ", not %" PRId64
             ", which may be slower and changes rounding",
             had->micro_batch, wanted->micro_batch);
    if (had->workspace < wanted->workspace)
        NOTE(&list, false, "workspace is %s, not %s, which may be slower and changes rounding",
             ls_bytes_text(had->workspace).text, ls_bytes_text(wanted->workspace).text);
    if (had->recompute && repeated_work(subject->plan) < 0.005)
        NOTE(&list, false, "cheap activations are recomputed, in a few more passes over memory");
    else if (had->recompute)
        NOTE(&list, false, "activations are recomputed, for %.0f%% more arithmetic",
             100 * repeated_work(subject->plan));
    if (had->threads < wanted->threads)
        NOTE(&list, false, "threads is %d, not %d, which is slower", had->threads, wanted->threads);
    if (had->slice < wanted->slice)
        NOTE(&list, false,
             "large layers run in slices of %s, not %s, which may be slower and changes rounding",
             ls_bytes_text(had->slice).text, ls_bytes_text(wanted->slice).text);
    if (had->shuffle_buffer < wanted->shuffle_buffer)
        NOTE(&list, true, "shuffle_buffer is %s, not %s, which changes the order and the result",
             ls_bytes_text(had->shuffle_buffer).text, ls_bytes_text(wanted->shuffle_buffer).text);
    if (had->norm_group < wanted->norm_group)
        NOTE(&list, true,
             "norm_group is %" PRId64 ", not %" PRId64
             ", which changes the result and may cost accuracy",
             had->norm_group, wanted->norm_group);
    return list;
}

/* The largest micro-batch that would give every rank one, or 0 if its norm groups would be harmful.
 */
static int64_t filling_micro_batch(const ls_explanation *subject) {
    const ls_problem *problem = subject->problem;
    int64_t share = problem->settings->training.batch_size / problem->ranks;
    int64_t group = subject->plan->choices.norm_group;
    if (ls_mixes(&problem->settings->training)) share -= share % 2;
    if (!problem->network->measures_norms) return share;
    int64_t unit = ls_micro_batch_unit(problem, group);
    if (share >= unit && group >= LS_LEAST_AUTO_NORM_GROUP) return share - share % unit;
    return share >= LS_LEAST_AUTO_NORM_GROUP || share % group == 0 ? share : 0;
}

static void describe_idle_ranks(char *text, size_t size, const ls_explanation *subject) {
    const ls_problem *problem = subject->problem;
    const ls_choices *choices = &subject->plan->choices;
    int64_t filling = filling_micro_batch(subject);
    *text = 0;
    ls_append(text, size, "%d of %s busy", subject->plan->busy_ranks,
              ls_counted(problem->ranks, "rank").text);
    if (subject->plan->busy_ranks == problem->ranks) return;
    ls_append(text, size, "; batch_size=%" PRId64, choices->micro_batch * problem->ranks);
    if (filling) ls_append(text, size, ", or micro_batch=%" PRId64, filling);
    if (problem->network->measures_norms && filling % choices->norm_group)
        ls_append(text, size, " with norm_group=%" PRId64, filling);
    ls_append(text, size, "%s would fill them", filling ? "," : "");
}

/* As a setting takes it. */
static ls_phrase exact_size_text(int64_t bytes) {
    return bytes && bytes % LS_MIB == 0 ? ls_phrase_of("%" PRId64 "MiB", bytes / LS_MIB)
                                        : ls_phrase_of("%" PRId64, bytes);
}

/* Those that affect the result, as these ranks would choose them on their own. */
static void name_settings(char *text, size_t size, const ls_explanation *subject) {
    const ls_problem *problem = subject->problem;
    const ls_choices *choices = &subject->finding->on_their_own;
    ls_append(text, size, "micro_batch=%" PRId64 " workspace=%s", choices->micro_batch,
              exact_size_text(choices->workspace).text);
    if (choices->slice != subject->plan->choices.slice)
        ls_append(text, size, " slice=%s", exact_size_text(choices->slice).text);
    if (!problem->training.used) return;
    ls_append(text, size, " shuffle_buffer=%s", exact_size_text(choices->shuffle_buffer).text);
    if (problem->network->measures_norms && !problem->settings->model.norm_group)
        ls_append(text, size, " norm_group=%" PRId64, choices->norm_group);
}

/* Returns false if the ranks had room for nothing better. */
static bool describe_spare_room(char *text, size_t size, const ls_explanation *subject) {
    const ls_choices *had = &subject->plan->choices, *own = &subject->finding->on_their_own;
    if (!subject->finding->fits ||
        (own->norm_group <= had->norm_group && own->micro_batch <= had->micro_batch &&
         own->shuffle_buffer <= had->shuffle_buffer && own->workspace <= had->workspace &&
         own->slice <= had->slice))
        return false;
    *text = 0;
    ls_append(text, size, "%s, so that any number of ranks gives one result. There is room for ",
              subject->problem->ranks > 1 ? "the ranks choose what one rank would"
                                          : "room is left for MPI");
    name_settings(text, size, subject);
    ls_append(text, size, "; set those to use it");
    return true;
}

static void print_row(FILE *out, const ls_explanation *subject, const char *title, int64_t host,
                      int64_t device, const char *remark) {
    (void)fprintf(out, "  %-14s %11s", title, host ? ls_bytes_text(host).text : "-");
    if (subject->problem->arena_side == LS_DEVICE)
        (void)fprintf(out, " %11s", device ? ls_bytes_text(device).text : "-");
    (void)fprintf(out, "%s%s\n", *remark ? "   " : "", remark);
}

/* In powers of a thousand, as makers give their peaks. */
static ls_phrase amount_text(double amount, const char *unit) {
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
    int prefix = 0;
    for (; amount >= 999.5 && prefix + 1 < LS_COUNT(prefixes); prefix++)
        amount /= 1000;
    return ls_phrase_of("%.3g %s%s", amount, prefixes[prefix], unit);
}

static void print_work(FILE *out, const ls_explanation *subject) {
    const ls_problem *problem = subject->problem;
    ls_step_work work = ls_count_work(subject->plan, problem);
    (void)fprintf(out, "\nA step%s, in %s\n\n", problem->ranks > 1 ? " of that rank" : "",
                  ls_precision_name(problem->settings->training.precision));
    (void)fprintf(out, "  %-14s %11s   in convolutions and matrix products\n", "operations",
                  amount_text(work.cost.operations, "FLOP").text);
    (void)fprintf(out, "  %-14s %11s   all that kernels read and write\n", "traffic",
                  amount_text(work.cost.traffic, "B").text);
    (void)fprintf(out, "  %-14s %11" PRId64 "\n", "kernels", work.cost.launches);
    if (problem->ranks > 1)
        (void)fprintf(out, "  %-14s %11s   to other ranks, for the sums%s\n", "sent",
                      amount_text(work.sent_bytes, "B").text,
                      subject->plan->choices.shard == LS_SHARD_WEIGHTS ? " and the weights" : "");
    if (work.least_seconds <= 0) return;
    bool brief = work.least_seconds < 1e-3;
    (void)fprintf(out, "  %-14s %8.1f %s   at the GPU's peaks%s: %.0f samples/s\n", "least time",
                  work.least_seconds * (brief ? 1e6 : 1e3), brief ? "us" : "ms",
                  problem->ranks > 1 ? ", if sending took none" : "",
                  (double)subject->plan->step_samples / work.least_seconds);
}

ls_phrase ls_explain_slice(const ls_problem *problem, const ls_choices *choices) {
    if (problem->network->largest_weight <= choices->slice) return (ls_phrase){0};
    return ls_phrase_of(" slice=%s", ls_bytes_text(choices->slice).text);
}

void ls_explain_table(FILE *out, const ls_explanation *subject) {
    const ls_problem *problem = subject->problem;
    const ls_plan *plan = subject->plan;
    bool has_device = problem->arena_side == LS_DEVICE;
    (void)fprintf(
        out, "Memory of %s%s, on %s%s\n\n  %-14s %11s%s\n",
        problem->ranks > 1 ? "the fullest of " : "", ls_counted(problem->ranks, "rank").text,
        problem->kernels->facts->name,
        plan->phases[LS_UNFROZEN_PHASE].micro_count ? ", with room for the layers to unfreeze" : "",
        "", "host", has_device ? "      device" : "");
    for (ls_part part = 0; part < LS_PARTS; part++)
        print_row(out, subject, part_words[part].title, plan->parts[LS_HOST][part],
                  plan->parts[LS_DEVICE][part], part_words[part].meaning);
    print_row(out, subject, "total", plan->bytes[LS_HOST], plan->bytes[LS_DEVICE], "");
    char text[320] = "";
    ls_append(text, sizeof text, "%s%s%s", subject->cap_origins[LS_HOST], has_device ? "; " : "",
              has_device ? subject->cap_origins[LS_DEVICE] : "");
    print_row(out, subject, "cap", problem->caps[LS_HOST], problem->caps[LS_DEVICE], text);
    print_work(out, subject);

    describe_idle_ranks(text, sizeof text, subject);
    (void)fprintf(out,
                  "\n%s\nbatch_size=%" PRId64 " micro_batch=%" PRId64 " norm_group=%" PRId64
                  " workspace=%s%s\n%s.\n",
                  subject->finding->fits ? "It fits." : "It does not fit, even at its smallest.",
                  problem->settings->training.batch_size, plan->choices.micro_batch,
                  plan->choices.norm_group, ls_bytes_text(plan->choices.workspace).text,
                  ls_explain_slice(problem, &plan->choices).text, text);
    sacrifices list = list_sacrifices(subject);
    (void)fputs(list.count ? "Given up to save memory:\n" : "Nothing was given up.\n", out);
    for (int i = 0; i < list.count; i++)
        (void)fprintf(out, "  - %s\n", list.lines[i]);
    if (describe_spare_room(text, sizeof text, subject)) (void)fprintf(out, "Here %s.\n", text);
}

void ls_explain_aloud(const ls_log *log, const ls_explanation *subject) {
    sacrifices list = list_sacrifices(subject);
    for (int i = 0; i < list.count; i++)
        ls_say(log, list.changes_result[i] ? LOCKSTEP_WARNING : LOCKSTEP_NOTICE,
               "to save memory, %s", list.lines[i]);
    char text[320];
    if (describe_spare_room(text, sizeof text, subject)) ls_say(log, LOCKSTEP_NOTICE, "%s", text);
    describe_idle_ranks(text, sizeof text, subject);
    if (subject->plan->busy_ranks < subject->problem->ranks)
        ls_say(log, LOCKSTEP_NOTICE, "only %s", text);
}

static json_t *parts_json(const ls_plan *plan, bool host, bool device) {
    json_t *parts = json_object();
    for (ls_part part = 0; part < LS_PARTS; part++)
        json_object_set_new(parts, ls_part_names[part],
                            json_integer(host * plan->parts[LS_HOST][part] +
                                         device * plan->parts[LS_DEVICE][part]));
    return parts;
}

static json_t *count_json(double count) {
    return count < 0x1p63 ? json_integer((json_int_t)count) : json_real(count);
}

json_t *ls_explain_json(const ls_explanation *subject) {
    const ls_problem *problem = subject->problem;
    const ls_plan *plan = subject->plan;
    const ls_choices *choices = &plan->choices;
    sacrifices list = list_sacrifices(subject);
    ls_step_work work = ls_count_work(plan, problem);
    json_t *given_up = json_array();
    for (int i = 0; i < list.count; i++)
        json_array_append_new(given_up, json_string(list.lines[i]));
    // clang-format off
    return json_pack("{sb so ss ss si si sI sI sb sb sb sb sI sI sI sI sI sI sI sI sI sI so so so so so so sI so so so}",
        "fits", subject->finding->fits,
        "enough_ranks", subject->finding->enough_ranks ? json_integer(subject->finding->enough_ranks) : json_null(),
        "backend", problem->kernels->backend->name,
        "precision", ls_precision_name(problem->settings->training.precision),
        "ranks", problem->ranks,
        "busy_ranks", plan->busy_ranks,
        "micro_batch", (json_int_t)choices->micro_batch,
        "norm_group", (json_int_t)choices->norm_group,
        "recompute", choices->recompute > 0,
        "shard_optimizer", choices->shard >= LS_SHARD_OPTIMIZER,
        "shard_gradients", choices->shard >= LS_SHARD_GRADIENTS,
        "shard_weights", choices->shard >= LS_SHARD_WEIGHTS,
        "slice", (json_int_t)choices->slice,
        "workspace", (json_int_t)choices->workspace,
        "shuffle_buffer", (json_int_t)choices->shuffle_buffer,
        "host_bytes", (json_int_t)plan->bytes[LS_HOST],
        "device_bytes", (json_int_t)plan->bytes[LS_DEVICE],
        "host_cap", (json_int_t)problem->caps[LS_HOST],
        "device_cap", (json_int_t)problem->caps[LS_DEVICE],
        "arena_bytes", (json_int_t)plan->arena_bytes,
        "scratch_bytes", (json_int_t)plan->scratch.placement.bytes,
        "scratch_lower_bound", (json_int_t)plan->scratch.placement.lower_bound,
        "parts", parts_json(plan, true, true),
        "host_parts", parts_json(plan, true, false),
        "device_parts", parts_json(plan, false, true),
        "given_up", given_up,
        "flops_per_step", count_json(work.cost.operations),
        "traffic_bytes_per_step", count_json(work.cost.traffic),
        "kernels_per_step", (json_int_t)work.cost.launches,
        "sent_bytes_per_step", count_json(work.sent_bytes),
        "least_seconds_per_step", work.least_seconds > 0 ? json_real(work.least_seconds) : json_null(),
        "engines", ls_engines_json(plan));
    // clang-format on
}

static void name_largest_parts(char *text, size_t size, const int64_t *parts) {
    int64_t left[LS_PARTS];
    memcpy(left, parts, sizeof left);
    for (int named = 0; named < 3; named++) {
        ls_part largest = 0;
        for (ls_part part = 0; part < LS_PARTS; part++)
            if (left[part] > left[largest]) largest = part;
        if (!left[largest]) return;
        ls_append(text, size, "%s%s %s", named ? ", " : "", part_words[largest].title,
                  ls_bytes_text(left[largest]).text);
        left[largest] = 0;
    }
}

static void describe_shortage(char *text, size_t size, const ls_explanation *subject,
                              ls_side side) {
    const char *origin = subject->cap_origins[side];
    int64_t needed = subject->plan->bytes[side], cap = subject->problem->caps[side];
    int64_t enough = subject->finding->enough_bytes[side];
    if (enough) needed = ls_min(needed, enough);
    ls_append(text, size,
              "a rank needs at least %s of %s memory, and may use %s (%s). The largest parts are ",
              ls_bytes_text(needed).text, side_names[side], ls_bytes_text(cap).text, origin);
    name_largest_parts(text, size, subject->plan->parts[side]);
    needed = ls_max(needed, enough);
    ls_append(text, size, ". The smallest cap that would do is memory.%s=%" PRId64 "MiB",
              side_names[side], ls_ceil_div(needed, LS_MIB));
    if (strncmp(origin, "memory.", strlen("memory.")) != 0)
        ls_append(text, size, ", but %s must first rise by %" PRId64 " MiB", origin,
                  ls_ceil_div(needed - cap, LS_MIB));
    ls_append(text, size, ". ");
}

/* Of the settings that the search could otherwise have lowered. */
static void describe_fixed_settings(char *text, size_t size, const ls_explanation *subject) {
    const ls_settings *settings = subject->problem->settings;
    bool grouped = subject->problem->network->measures_norms, resumes = subject->finding->resumes;
    const struct {
        const char *key;
        bool fixed;
    } choices[] = {{"micro_batch", settings->training.micro_batch > 1},
                   {"norm_group",
                    !resumes && grouped && settings->model.norm_group > LS_LEAST_AUTO_NORM_GROUP},
                   {"recompute", settings->memory.recompute == LS_OFF},
                   {"shard_optimizer", settings->memory.shard_optimizer == LS_OFF},
                   {"shard_gradients", settings->memory.shard_gradients == LS_OFF},
                   {"shard_weights", settings->memory.shard_weights == LS_OFF},
                   {"slice", settings->memory.slice},
                   {"shuffle_buffer", !resumes && settings->data.shuffle_buffer}};
    char keys[192] = "";
    for (int i = 0; i < LS_COUNT(choices); i++)
        if (choices[i].fixed) ls_append(keys, sizeof keys, " %s=auto", choices[i].key);
    if (*keys) ls_append(text, size, "It may need less with%s. ", keys);
    const ls_problem *problem = subject->problem;
    if (problem->network->input.masked)
        ls_append(text, size, "Memory follows the size of %s, so set a smaller one. ",
                  !problem->training.used   ? "tile"
                  : problem->inference.used ? "patch and of tile"
                                            : "patch");
    if (resumes)
        ls_append(
            text, size,
            "A resumed run keeps its norm_group and shuffle_buffer; --restart may need less. ");
}

static void describe_more_ranks(char *text, size_t size, const ls_explanation *subject) {
    const ls_finding *finding = subject->finding;
    const ls_memory_settings *memory = &subject->problem->settings->memory;
    bool may_shard = memory->shard_optimizer != LS_OFF && memory->shard_gradients != LS_OFF &&
                     memory->shard_weights != LS_OFF;
    if (!finding->enough_ranks) {
        ls_append(text, size, "More ranks would not help enough%s.",
                  may_shard ? ", as each needs most of this for itself"
                            : " while sharding is turned off");
        return;
    }
    ls_append(text, size, "More ranks would help: it fits on %d", finding->enough_ranks);
    if (finding->ranks_for_norm_group != finding->enough_ranks)
        ls_append(text, size, " with a smaller norm_group");
    if (finding->ranks_for_norm_group &&
        subject->plan->choices.norm_group < finding->preferred.norm_group)
        ls_append(text, size, "%s with norm_group=%" PRId64,
                  finding->ranks_for_norm_group == finding->enough_ranks
                      ? ","
                      : ls_phrase_of(", and on %d", finding->ranks_for_norm_group).text,
                  finding->preferred.norm_group);
    ls_append(text, size, ".");
}

int ls_explain_refusal(const ls_explanation *subject, ls_error *err) {
    char text[1536] = "";
    for (ls_side side = 0; side < LS_SIDES; side++)
        if (subject->plan->bytes[side] > subject->problem->caps[side])
            describe_shortage(text, sizeof text, subject, side);
    if (!*text) ls_append(text, sizeof text, "another rank's kernels need more than its cap. ");
    int64_t group = subject->finding->norm_group_there;
    if (!group) group = subject->plan->choices.norm_group;
    if (group < subject->finding->preferred.norm_group)
        ls_append(text, sizeof text,
                  "That is with norm_group=%" PRId64
                  ", which may cost accuracy; set norm_group=%" PRId64
                  " to see the cap that keeps it. ",
                  group, subject->finding->preferred.norm_group);
    if (subject->problem->ranks > 1 && subject->finding->on_their_own.micro_batch) {
        ls_append(text, sizeof text, "Ranks keep to the result that one rank gives; it fits with ");
        name_settings(text, sizeof text, subject);
        ls_append(text, sizeof text, ", which give another result. ");
    }
    describe_fixed_settings(text, sizeof text, subject);
    describe_more_ranks(text, sizeof text, subject);
    ls_error_set(err, LOCKSTEP_NO_FIT, "this does not fit: %s", text);
    err->shared = true;
    return LOCKSTEP_NO_FIT;
}
