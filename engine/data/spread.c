#include "data/spread.h"

#include <math.h>

#include "base/text.h"

enum {
    FAR = 30,            /* times larger or smaller */
    FAR_IN_DEPTH = 10,   /* the same between uint8 and uint16, which often has only 12 bits */
    FAR_DEVIATIONS = 10, /* between the means */
    ENOUGH = 16,         /* samples, or values: fewer may all be quiet or dark by chance */
};
enum { SMALLER, LARGER, SHIFTED, WIDER, WAYS };
#define MOST_BEYOND 0.1

typedef struct {
    int known, compared; /* channels: in the training data, and not all zeros in both */
    int far[WAYS];
    double logs[WAYS], squares; /* sums over the ratios of sizes */
} tally;

static double item(ls_numbers numbers, int channel) {
    return numbers.items[channel % numbers.count];
}

static tally compare_channels(const ls_spread *found, const ls_spread *trained) {
    tally sums = {0};
    bool other_depth =
        fmin(found->divisor, trained->divisor) > 1 && found->divisor != trained->divisor;
    double far = other_depth && found->samples >= ENOUGH ? FAR_IN_DEPTH : FAR;
    for (int c = 0; c < found->mean.count; c++) {
        double mean = item(found->mean, c), std = item(found->std, c);
        double old_mean = item(trained->mean, c), old_std = item(trained->std, c);
        double size = hypot(mean, std), old_size = hypot(old_mean, old_std);
        sums.known += old_size > 0;
        if (size == 0 || old_size == 0) continue;
        double ratio = size / old_size;
        sums.compared++;
        sums.squares += ratio * ratio;
        sums.far[SHIFTED] +=
            old_std > 0 && fabs(mean - old_mean) > FAR_DEVIATIONS * fmax(std, old_std);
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
    if (2 * sums->far[way] <= sums->compared) return false;
    if (way == WIDER) return many && sums->far[way] * 2 > sums->known;
    if (way == SHIFTED) return many && !same_pixels;
    if (way == SMALLER)
        return many || (found->divisor > trained->divisor && found->values >= ENOUGH);
    /* A sparse sample's few values are far above their channels' usual size, but not all are. */
    return (many || !same_pixels) && sums->squares > 100.0 * sums->known;
}

int ls_compare_spreads(const ls_spread *found, const ls_spread *trained, ls_error *err) {
    tally sums = compare_channels(found, trained);
    ls_phrase reading =
        found->divisor > 1
            ? ls_phrase_of("It is divided by %g, whereas floats are read unscaled", found->divisor)
            : ls_phrase_of("It is read unscaled, whereas uint8 and photos are divided by 255");
    for (int way = SMALLER; way <= LARGER; way++)
        if (is_certain(&sums, way, found, trained))
            return LS_REFUSE(err,
                             "its values are about %.0f times %s than those that the model was "
                             "trained on. %s",
                             exp(sums.logs[way] / sums.far[way]),
                             way == LARGER ? "larger" : "smaller", reading.text);
    if (trained->bounded && found->beyond > MOST_BEYOND)
        return LS_REFUSE(err,
                         "%.0f%% of its values lie outside 0 to 1, and the model was trained on "
                         "pixels divided by %g",
                         100 * found->beyond, trained->divisor);
    if (is_certain(&sums, WIDER, found, trained))
        return LS_REFUSE(
            err, "its values vary over %d times more than those that the model was trained on",
            FAR);
    if (!is_certain(&sums, SHIFTED, found, trained)) return 0;
    return LS_REFUSE(err,
                     "its values lie over %d deviations from those that the model was trained on "
                     "(the first channel's mean is %.4g, and was %.4g)",
                     FAR_DEVIATIONS, item(found->mean, 0), item(trained->mean, 0));
}
