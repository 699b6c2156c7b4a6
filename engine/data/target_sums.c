#include "data/target_sums.h"

void ls_add_values(ls_value_sums *sums, const float *values, const float *end, int64_t step) {
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < end - values; i += step) {
        if (isnan(values[i])) continue;
        sums->count++;
        sum += values[i];
        squares += (double)values[i] * values[i];
    }
    ls_exact_add(&sums->values, sum);
    ls_exact_add(&sums->squares, squares);
}

double ls_squared_spread(const ls_value_sums *sums) {
    double sum = ls_exact_value(&sums->values), squares = ls_exact_value(&sums->squares);
    double spread = squares - sum * sum / (double)sums->count;
    return spread > 1e-14 * squares ? spread : 0;
}

static int64_t scale_count(int64_t width) {
    return width > LS_MOST_TARGET_SCALES ? 1 : width;
}

void ls_add_targets(ls_target_sums *sums, const float *targets, int64_t rows, int64_t width) {
    for (int64_t c = 0; c < scale_count(width); c++)
        ls_add_values(&sums->of[c], targets + c, targets + rows * width, scale_count(width));
}

ls_target_scale ls_scale_of_target(const ls_target_sums *sums, int64_t output, int64_t width) {
    const ls_value_sums *own = &sums->of[output % scale_count(width)];
    if (!own->count) return (ls_target_scale){0, 1};
    float deviation = (float)sqrt(ls_squared_spread(own) / (double)own->count);
    return (ls_target_scale){(float)(ls_exact_value(&own->values) / (double)own->count),
                             isnormal(deviation) ? deviation : 1};
}
