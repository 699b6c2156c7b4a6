#include "data/spread.h"

#include <math.h>

#include "base/text.h"

enum {
    FAR = 30,           /* times larger or smaller */
    FAR_IN_DEPTH = 10,  /* the same between uint8 and uint16, which often has only 12 bits */
    FAR_IN_FLOATS = 80, /* a quiet class or a skewed column goes far, and units go by 100 or more */
    FAR_IN_PIXELS = 150,  /* of one depth: darker than any night, as 0 and 1 are after 0 and 255 */
    FAR_DEVIATIONS = 10,  /* between the means */
    FAR_WHEN_SHIFTED = 3, /* times larger or smaller too, as a drift over time is not */
    ENOUGH = 16,          /* samples, or values: fewer may all be quiet or dark by chance */
};
enum { SMALLER, LARGER, SHIFTED, WIDER, WAYS };
#define MOST_BEYOND 0.1
#define LEAST_EXCESS 0.05

typedef struct {
    int known, compared; /* channels: in the training data, and not all zeros in both */
    int far[WAYS];
    int shifted;                /* the first such channel */
    double logs[WAYS], squares; /* sums over the ratios of sizes */
} tally;

static double item(ls_numbers numbers, int channel) {
    return numbers.items[channel % numbers.count];
}

static double far_factor(const ls_spread *found, const ls_spread *trained) {
    if (found->divisor == trained->divisor)
        return found->divisor > 1 ? FAR_IN_PIXELS : FAR_IN_FLOATS;
    bool other_depth = fmin(found->divisor, trained->divisor) > 1;
    return other_depth && found->samples >= ENOUGH ? FAR_IN_DEPTH : FAR;
}

static tally compare_channels(const ls_spread *found, const ls_spread *trained) {
    tally sums = {0};
    double far = far_factor(found, trained);
    for (int c = 0; c < found->mean.count; c++) {
        double mean = item(found->mean, c), std = item(found->std, c);
        double old_mean = item(trained->mean, c), old_std = item(trained->std, c);
        double size = hypot(mean, std), old_size = hypot(old_mean, old_std);
        sums.known += old_size > 0;
        if (size == 0 || old_size == 0) continue;
        double ratio = size / old_size;
        sums.compared++;
        sums.squares += ratio * ratio;
        if (old_std > 0 && fabs(mean - old_mean) > FAR_DEVIATIONS * fmax(std, old_std) &&
            (fabs(log(ratio)) > log(FAR_WHEN_SHIFTED) || mean * old_mean < 0) &&
            !sums.far[SHIFTED]++)
            sums.shifted = c;
        sums.far[WIDER] += old_std > 0 && std > FAR * old_std;
        if (fabs(log(ratio)) < log(far)) continue;
        sums.far[ratio > 1]++;
        sums.logs[ratio > 1] += fabs(log(ratio));
    }
    return sums;
}

static bool is_certain(const tally *sums, int way, const ls_spread *found,
                       const ls_spread *trained) {
    bool many = found->samples >= ENOUGH;
    bool same_pixels = found->divisor == trained->divisor && found->divisor > 1;
    /* One column of a table may well have moved, as a date does, but no channel of an image. */
    bool has_places = found->values > ls_times(found->samples, found->mean.count);
    if (2 * sums->far[way] <= (way == SHIFTED && has_places ? 0 : sums->compared)) return false;
    if (trained->stated && way != LARGER) return false;
    if (way == WIDER) return many && !same_pixels && sums->far[way] * 2 > sums->known;
    if (way == SHIFTED) return many && !same_pixels;
    if (way == SMALLER)
        return many || (found->divisor > trained->divisor && found->values >= ENOUGH);
    /* A sparse sample's few values are far above their channels' usual size, but not all are. */
    return (many || !same_pixels) && sums->squares > 100.0 * sums->known;
}

/* Values within 0 to 1 have a variance of at most mean * (1 - mean). */
static bool cannot_be_pixels(const ls_spread *spread) {
    for (int c = 0; c < spread->mean.count; c++) {
        double mean = item(spread->mean, c), std = item(spread->std, c);
        if (std * std < mean * (1 - mean) + LEAST_EXCESS) return false;
    }
    return spread->divisor == 1 && !spread->stated;
}

int ls_compare_spreads(const ls_spread *found, const ls_spread *trained, ls_error *err) {
    tally sums = compare_channels(found, trained);
    ls_phrase reading =
        found->divisor == trained->divisor ? (ls_phrase){""}
        : found->divisor > 1
            ? ls_phrase_of(". It is divided by %g, whereas floats are read unscaled",
                           found->divisor)
            : ls_phrase_of(". It is read unscaled, whereas uint8 and photos are divided by 255");
    for (int way = SMALLER; way <= LARGER; way++)
        if (is_certain(&sums, way, found, trained))
            return LS_REFUSE(err,
                             "its values are about %.0f times %s than those that the model was "
                             "trained on%s",
                             exp(sums.logs[way] / sums.far[way]),
                             way == LARGER ? "larger" : "smaller", reading.text);
    if (trained->bounded && found->beyond > MOST_BEYOND)
        return LS_REFUSE(err,
                         "%.0f%% of its values lie outside 0 to 1, and the model was trained on "
                         "pixels divided by %g",
                         100 * found->beyond, trained->divisor);
    if (found->divisor > 1 && cannot_be_pixels(trained))
        return LS_REFUSE(err,
                         "it is read as pixels from 0 to 1, and the model was trained on floats "
                         "well outside that range");
    if (is_certain(&sums, WIDER, found, trained))
        return LS_REFUSE(
            err, "its values vary over %d times more than those that the model was trained on",
            FAR);
    if (!is_certain(&sums, SHIFTED, found, trained)) return 0;
    return LS_REFUSE(err,
                     "its values lie over %d deviations from those that the model was trained on "
                     "(a channel's mean is %.4g, and was %.4g)",
                     FAR_DEVIATIONS, item(found->mean, sums.shifted),
                     item(trained->mean, sums.shifted));
}
