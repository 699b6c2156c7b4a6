#include "config/keys.h"

#include <math.h>
#include <string.h>

#define WORDS(...)                   \
    .words = (const char *const[]) { \
        __VA_ARGS__, NULL            \
    }
// NOLINTBEGIN(bugprone-macro-parentheses): a member's name takes none
#define KEY(section_, name_, type_, fallback_)                                             \
    .section = #section_, .name = #name_, .offset = offsetof(ls_settings, section_.name_), \
    .type = &ls_##type_##_key, .fallback = (fallback_)
// NOLINTEND(bugprone-macro-parentheses)
#define FROM(least_, most_) .range = {.least = (least_), .most = (most_)}
#define COUNT FROM(1, LS_LARGEST_COUNT)
#define POSITIVE .range = {.most = INFINITY, .open_below = true}
#define FRACTION .range = {.most = 1, .open_above = true}
#define MAY_CHANGE .may_change = true
#define AFFECTS_RESULT .affects_result = true

static const char *const optimizers[] = {LS_OPTIMIZER_NAMES}, *const losses[] = {LS_LOSS_NAMES};
const char *const ls_backend_names[] = {"auto", "cuda", "cpu", "reference", NULL};
const char *const ls_metric_names[] = {"loss", "accuracy", "top5", "precision", "recall", "f1",
                                       "auc",  "mae",      "r2",   "dice",      "iou",    NULL};
_Static_assert(LS_COUNT(ls_metric_names) == LS_METRICS + 1, "name the new metric");

/* A choice's words are in the order of its enum. */
const ls_config_key ls_config_keys[] = {
    {KEY(model, layers, layers, "none")},
    {KEY(model, preset, text, "none")},
    {KEY(model, onnx, text, "none")},
    {KEY(model, classes, integer, "auto"), COUNT},
    {KEY(model, weights, text, "none")},
    {KEY(model, freeze, texts, "none")},
    {KEY(model, unfreeze_epoch, integer, "none"), COUNT},
    {KEY(model, unfreeze_warmup, integer, "none"), COUNT},
    {KEY(model, freeze_statistics, flag, "false")},
    {KEY(model, norm_group, integer, "auto"), COUNT},

    /* Paths may change: the data is known by its fingerprint. */
    {KEY(data, train, texts, "none"), MAY_CHANGE},
    {KEY(data, validation, texts, "none"), MAY_CHANGE},
    {KEY(data, train_labels, texts, "none"), MAY_CHANGE},
    {KEY(data, validation_labels, texts, "none"), MAY_CHANGE},
    {KEY(data, inputs, text, "auto")},
    {KEY(data, labels, text, "auto")},
    {KEY(data, ignore_label, text, "none")},
    {KEY(data, positive_class, text, "auto")},
    {KEY(data, header, switch, "auto"), MAY_CHANGE},
    {KEY(data, pixels, switch, "auto"), MAY_CHANGE},
    {KEY(data, validation_split, number, "0"), FRACTION},
    {KEY(data, shape, shape, "auto"), COUNT},
    {KEY(data, layout, choice, "auto"),
     WORDS("auto", "nhwc", "nchw", "nlc", "ncl", "ndhwc", "ncdhw")},
    {KEY(data, image_size, integer, "auto"), FROM(1, 16384)},
    {KEY(data, resize, integer, "auto"), FROM(1, 32768)},
    {KEY(data, train_size, integer, "auto"), FROM(1, 16384)},
    {KEY(data, patch, window, "none"), FROM(1, 1 << 24)},
    {KEY(data, patches_per_epoch, integer, "auto"), COUNT},
    {KEY(data, foreground, number, "0"), FROM(0, 1)},
    {KEY(data, tile, window, "auto"), FROM(1, 1 << 24)},
    {KEY(data, tile_overlap, number, "0.5"), FRACTION},
    {KEY(data, max_length, integer, "auto"), FROM(1, 1 << 24)},
    {KEY(data, vocabulary, text, "auto")},
    {KEY(data, bad_files, choice, "error"), WORDS("error", "skip")},
    {KEY(data, unwritten, choice, "error"), WORDS("error", "fill"), MAY_CHANGE},
    {KEY(data, check_units, flag, "true"), MAY_CHANGE},
    {KEY(data, normalize, choice, "auto"), WORDS("auto", "measured", "imagenet", "none")},
    {KEY(data, mean, numbers, "auto"), FROM(-INFINITY, INFINITY)},
    {KEY(data, std, numbers, "auto"), POSITIVE},
    {KEY(data, shuffle, flag, "true")},
    {KEY(data, shuffle_buffer, size, "auto")},
    {KEY(data, drop_last, flag, "false")},
    {KEY(data, augment, augment, "none")},

    {KEY(training, epochs, integer, "1"), COUNT, MAY_CHANGE},
    {KEY(training, steps, integer, "none"), COUNT, MAY_CHANGE},
    {KEY(training, batch_size, integer, "128"), FROM(1, 1 << 24)},
    {KEY(training, micro_batch, integer, "auto"), FROM(1, 1 << 24), MAY_CHANGE, AFFECTS_RESULT},
    {KEY(training, optimizer, choice, "sgd"), .words = optimizers},
    {KEY(training, learning_rate, number, "0.01"), FROM(0, INFINITY), MAY_CHANGE, AFFECTS_RESULT},
    {KEY(training, momentum, number, "0.9"), FRACTION},
    {KEY(training, nesterov, flag, "false")},
    {KEY(training, betas, numbers, "auto"), FRACTION},
    {KEY(training, eps, number, "auto"), .range = {.most = 1, .open_below = true}},
    {KEY(training, trust_coefficient, number, "0.001"), POSITIVE},
    {KEY(training, weight_decay, number, "0"), FROM(0, INFINITY)},
    {KEY(training, no_decay, texts, "none")},
    {KEY(training, layer_rates, layer_rates, "none"), FROM(0, 1e6)},
    {KEY(training, schedule, choice, "constant"),
     WORDS("constant", "cosine", "step", "linear", "poly", "plateau")},
    {KEY(training, warmup_epochs, number, "0"), FROM(0, LS_LARGEST_COUNT)},
    {KEY(training, decay_epochs, numbers, "none"), FROM(0, LS_LARGEST_COUNT)},
    {KEY(training, decay_factor, number, "0.1"), FRACTION},
    {KEY(training, poly_power, number, "2"), POSITIVE},
    {KEY(training, plateau_patience, count, "auto"), FROM(0, LS_LARGEST_COUNT)},
    {KEY(training, best_by, choice, "loss"), .words = ls_metric_names},
    {KEY(training, patience, integer, "none"), COUNT, MAY_CHANGE},
    {KEY(training, ema, number, "none"), FRACTION},
    {KEY(training, mixup, number, "0"), FROM(0, 1e6)},
    {KEY(training, cutmix, number, "0"), FROM(0, 1e6)},
    {KEY(training, scale_targets, switch, "auto")},
    {KEY(training, loss, loss, "cross_entropy"), .words = losses},
    {KEY(training, label_smoothing, number, "0"), FROM(0, 1)},
    {KEY(training, class_weights, class_weights, "none"), FROM(0, 1e6)},
    {KEY(training, clip_norm, number, "none"), FROM(0, INFINITY)},
    {KEY(training, bptt, integer, "none"), FROM(1, 1 << 24)},
    {KEY(training, seed, integer, "0"), FROM(0, 0x1p53 - 1)},
    {KEY(training, precision, precision, "auto"), WORDS("auto", "fp32", "tf32", "bf16", "fp16"),
     AFFECTS_RESULT},

    {KEY(memory, device, size, "auto"), MAY_CHANGE},
    {KEY(memory, host, size, "auto"), MAY_CHANGE},
    {KEY(memory, recompute, switch, "auto"), MAY_CHANGE},
    {KEY(memory, shard_optimizer, switch, "auto"), MAY_CHANGE},
    {KEY(memory, shard_gradients, switch, "auto"), MAY_CHANGE},
    {KEY(memory, shard_weights, switch, "auto"), MAY_CHANGE},
    {KEY(memory, slice, size, "auto"), MAY_CHANGE, AFFECTS_RESULT},
    {KEY(memory, workspace, workspace, "auto"), MAY_CHANGE, AFFECTS_RESULT},

    {KEY(run, output, text, "auto"), MAY_CHANGE},
    {KEY(run, backend, choice, "auto"), .words = ls_backend_names, MAY_CHANGE, AFFECTS_RESULT},
    {KEY(run, threads, integer, "auto"), FROM(1, 1024), MAY_CHANGE},
    {KEY(run, ban_engines, engines, "none"), MAY_CHANGE, AFFECTS_RESULT},
    {KEY(run, log_every, interval, "10"), MAY_CHANGE},
    {KEY(run, checkpoint_every, interval, "10min"), MAY_CHANGE},
    {KEY(run, timeout, duration, "10min"), MAY_CHANGE},
    {KEY(run, profile, flag, "false"), MAY_CHANGE},
};

const int ls_config_key_count = LS_COUNT(ls_config_keys);

static bool is_optional(const ls_config_key *key) {
    return !strcmp(key->fallback, "auto") || !strcmp(key->fallback, "none");
}

/* For these zero is a value, and so cannot mean that they are unset. */
static int unset_byte(const ls_config_key *key) {
    return key->type == &ls_workspace_key || key->type == &ls_precision_key ||
                   key->type == &ls_count_key
               ? 0xff
               : 0;
}

/* As in normalize=none, which is not the same as leaving it unsaid. */
static bool is_a_choice(const ls_config_key *key, const char *word) {
    for (const char *const *choice = key->words; choice && *choice; choice++)
        if (!strcmp(*choice, word)) return true;
    return false;
}

int ls_key_read(ls_settings *settings, const ls_config_key *key, const ls_yaml *value,
                ls_pool *pool, ls_error *err) {
    void *field = (char *)settings + key->offset;
    memset(field, unset_byte(key), key->type->size);
    bool literal = value->quoted && (key->type == &ls_text_key || key->type == &ls_texts_key);
    bool none = ls_yaml_is(value, "none") && !is_a_choice(key, "none");
    bool unset = !literal && (ls_yaml_is(value, "auto") || none);
    if (is_optional(key) && (unset || ls_yaml_is_null(value))) return 0;
    ls_yaml fallback = {.text = key->fallback, .origin = "the defaults"};
    return key->type->read(field, key, ls_yaml_is_null(value) ? &fallback : value, pool, err);
}

int ls_key_write(const ls_yaml **value, const ls_config_key *key, const ls_settings *settings,
                 ls_pool *pool, ls_error *err) {
    const unsigned char *field = (const unsigned char *)settings + key->offset;
    bool unset = is_optional(key);
    for (size_t i = 0; i < key->type->size; i++)
        unset = unset && field[i] == unset_byte(key);
    ls_yaml *written;
    LS_TRY(LS_NEW(written, 1, pool, err));
    *value = written;
    written->text = strcmp(key->fallback, "auto") ? "null" : "auto";
    return unset ? 0 : key->type->write(written, key, field, pool, err);
}
