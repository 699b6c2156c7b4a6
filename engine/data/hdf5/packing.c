#include "data/hdf5/packing.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "data/digest.h"
#include "data/hdf5/attribute.h"

static int read_factor(double *factor, hid_t dataset, const char *name, ls_error *err) {
    ls_attribute_numbers numbers = ls_h5_numbers(dataset, name);
    if (!numbers.count) return 0;
    *factor = numbers.values[0];
    if (numbers.count == 1 && isfinite(*factor)) return 0;
    return LS_REFUSE(err, "its attribute %s is not one finite number; correct or remove it", name);
}

/* An attribute may be of a wider type than the values that it is compared with. */
static double as_stored(double value, const ls_number_packing *packing, ls_element stored) {
    if (stored.kind == LS_REAL) return stored.bytes == 4 ? (float)value : value;
    return packing->is_unsigned && value < 0 ? value + ldexp(1, 8 * stored.bytes) : value;
}

static int add_fills(ls_number_packing *packing, hid_t dataset, ls_element stored, const char *name,
                     ls_error *err) {
    ls_attribute_numbers numbers = ls_h5_numbers(dataset, name);
    if (numbers.count < 0)
        return LS_REFUSE(err, "its attribute %s is not up to %d numbers; correct or remove it",
                         name, LS_MOST_ATTRIBUTE_NUMBERS);
    for (int i = 0; i < numbers.count; i++)
        packing->fills[packing->fill_count++] = as_stored(numbers.values[i], packing, stored);
    return 0;
}

/* With no attribute to say so, NetCDF leaves one of these where nothing was written. */
static void add_default_fill(ls_number_packing *packing, hid_t dataset) {
    ls_h5_scope scope = {0};
    hid_t creation = ls_h5_keep(&scope, H5Dget_create_plist(dataset));
    double fill;
    if (H5Pget_fill_value(creation, H5T_NATIVE_DOUBLE, &fill) >= 0 &&
        (fill == 0x1.ep122 || fill == -32767 || fill == -2147483647))
        packing->fills[packing->fill_count++] = fill;
    ls_h5_release(&scope);
}

/* Many files give the range in unpacked units, against the convention. The type tells. */
static bool read_range(ls_number_packing *packing, hid_t dataset, ls_element stored) {
    ls_attribute_numbers range = ls_h5_numbers(dataset, "valid_range");
    ls_attribute_numbers least = range.count == 2 ? range : ls_h5_numbers(dataset, "valid_min");
    ls_attribute_numbers most = range.count == 2 ? range : ls_h5_numbers(dataset, "valid_max");
    bool any_type = packing->scale == 1 && packing->offset == 0, real = stored.kind == LS_REAL;
    if (least.count > 0 && (any_type || least.real == real))
        packing->least = as_stored(least.values[0], packing, stored);
    if (most.count > 0 && (any_type || most.real == real))
        packing->most = as_stored(most.values[most.count - 1], packing, stored);
    return isfinite(packing->least) || isfinite(packing->most);
}

int ls_read_packing(ls_number_packing *packing, int64_t dataset, ls_element stored, bool labels,
                    ls_error *err) {
    if (!ls_is_number(stored)) return 0;
    /* An attribute that HDF5 cannot decode hides those after it. Packed numbers are signed. */
    if (stored.kind == LS_SIGNED && !labels && H5Aexists(dataset, "scale_factor") < 0)
        return LS_REFUSE(err,
                         "its attributes, which may scale it, cannot be read (%s); HDF5 2.0 or "
                         "later can, so write the file again without libver='latest'",
                         ls_h5_reason().text);
    char text[LS_NAME_BYTES];
    ls_h5_text(text, dataset, "_Unsigned");
    packing->is_unsigned = stored.kind == LS_SIGNED && !strcasecmp(text, "true");
    packing->scale = packing->divisor = 1;
    packing->least = -INFINITY;
    packing->most = INFINITY;
    LS_TRY(read_factor(&packing->scale, dataset, "scale_factor", err));
    LS_TRY(read_factor(&packing->offset, dataset, "add_offset", err));
    if (packing->scale == 0) return LS_REFUSE(err, "its scale_factor is 0; correct or remove it");
    LS_TRY(add_fills(packing, dataset, stored, "_FillValue", err));
    if (!packing->fill_count) add_default_fill(packing, dataset);
    LS_TRY(add_fills(packing, dataset, stored, "missing_value", err));
    if (read_range(packing, dataset, stored) && !packing->fill_count)
        packing->fills[packing->fill_count++] = NAN;

    packing->bytes = labels || stored.bytes == 8 ? 8 : 4;
    bool rescaled = ls_is_rescaled(packing);
    bool pixels = (stored.kind == LS_UNSIGNED || packing->is_unsigned) && stored.bytes <= 2;
    if (pixels && !labels && !rescaled) packing->divisor = ldexp(1, 8 * stored.bytes) - 1;
    if (!rescaled && !packing->fill_count && !packing->is_unsigned)
        memset(packing, 0, sizeof *packing);
    return 0;
}

uint64_t ls_packing_digest(const ls_number_packing *packing) {
    if (!packing->bytes) return 0;
    double numbers[] = {packing->least, packing->most, packing->scale, packing->offset};
    return ls_digest(ls_digest(packing->is_unsigned, numbers, sizeof numbers), packing->fills,
                     sizeof packing->fills);
}

static double unpacked(double value, const ls_number_packing *packing) {
    bool missing = value < packing->least || value > packing->most;
    for (int i = 0; i < packing->fill_count; i++)
        missing |= value == packing->fills[i];
    return missing ? NAN : (value * packing->scale + packing->offset) / packing->divisor;
}

/* As with the floats that xarray writes, where NaN alone is missing. */
static bool changes_nothing(ls_element stored, const ls_number_packing *packing) {
    return stored.kind == LS_REAL && stored.bytes == packing->bytes && !ls_is_rescaled(packing) &&
           packing->fill_count == 1 && isnan(packing->fills[0]) && isinf(packing->least) &&
           isinf(packing->most);
}

void ls_unpack(void *values, int64_t count, ls_element stored, const ls_number_packing *packing) {
    if (!packing->bytes || changes_nothing(stored, packing)) return;
    if (packing->is_unsigned) stored.kind = LS_UNSIGNED;
    for (int64_t i = count - 1; i >= 0; i--) {
        double wide = unpacked(ls_element_value(stored, values, i), packing);
        float narrow = (float)wide;
        if (packing->bytes == 4)
            memcpy((char *)values + 4 * i, &narrow, sizeof narrow);
        else
            memcpy((char *)values + 8 * i, &wide, sizeof wide);
    }
}
