/* norms.c: ONNX's normalizations. Where they can, the patterns fold a weight and a bias in. */
#include "import/operators.h"

static double epsilon(ls_importer *self) {
    return ls_real_attribute(self, "epsilon", 1e-5F);
}

static ls_term affine(ls_importer *self, ls_term y, ls_term weight, ls_term bias) {
    if (weight.kind) y = ls_binary(self, "mul", y, weight);
    return bias.kind ? ls_binary(self, "add", y, bias) : y;
}

static ls_term along_channels(ls_importer *self, ls_term vector, ls_dims x) {
    if (x.rank < 2) return ls_decline(self, "needs channels, but gets %s", ls_dims_text(x).text);
    ls_dims dims = ls_repeated(x.rank - 1, 1);
    dims.at[0] = x.at[1];
    return ls_reshaped(self, vector, dims);
}

static ls_term channel_affine(ls_importer *self, ls_term y, ls_term weight, ls_term bias) {
    weight = along_channels(self, weight, y.dims);
    return affine(self, y, weight, along_channels(self, bias, y.dims));
}

static ls_term over_root(ls_importer *self, ls_term x, ls_term square) {
    return ls_binary(self, "div", x,
                     ls_curve(self, "sqrt", 0, ls_with_number(self, "add", square, epsilon(self))));
}

static ls_term mean_square(ls_importer *self, ls_term x, ls_dims axes) {
    return ls_reduced(self, "mean", ls_binary(self, "mul", x, x), axes, true);
}

static ls_term standardized(ls_importer *self, ls_term x, ls_dims axes) {
    x = ls_binary(self, "sub", x, ls_reduced(self, "mean", x, axes, true));
    return over_root(self, x, mean_square(self, x, axes));
}

/* Networks that standardize their filters do it with a batch norm, which has no running statistics.
 * In others, those may be frozen. */
static ls_term batch_norm_in_pieces(ls_importer *self, ls_operands of, bool measures) {
    ls_term x = of.in[0];
    ls_dims others = ls_axes_from(1, x.dims.rank);
    others.at[0] = 0;
    if (measures && ls_is_batched(x.dims))
        return ls_decline(
            self,
            "has no running statistics of its own, so it would mix samples in evaluation; set "
            "track_running_stats to True in a batch norm, and to False in an instance norm");
    if (measures) {
        x = standardized(self, x, others);
    } else {
        x = ls_binary(self, "sub", x, along_channels(self, of.in[3], x.dims));
        x = over_root(self, x, along_channels(self, of.in[4], x.dims));
    }
    return channel_affine(self, x, of.in[1], of.in[2]);
}

static ls_term batch_norm(ls_importer *self, ls_operands of) {
    bool measures = ls_whole_attribute(self, "training_mode", 0) || self->node->output_count > 1;
    double momentum = round((1 - ls_real_attribute(self, "momentum", 0.9)) * 1e6) / 1e6;
    /* The older exporter writes an instance norm as one whose statistics are tiled. */
    bool has_own = of.in[3].kind == LS_STORED && of.in[4].kind == LS_STORED &&
                   (!measures || self->document->names[self->node->inputs[3]].tensor);
    if (self->node->keeps_statistics || !ls_is_batched(of.in[0].dims) || !has_own)
        return batch_norm_in_pieces(self, of, measures);
    int inputs[5];
    for (int k = 0; k < LS_COUNT(inputs); k++)
        inputs[k] = k < 3 ? ls_value_of(self, of.in[k])
                          : ls_add_stored(self, of.in[k].tensor,
                                          k == 3 ? LS_RUNNING_MEAN : LS_RUNNING_VARIANCE);
    const ls_option *options =
        LS_OPTIONS({"eps", .number = epsilon(self)}, {"momentum", .number = momentum});
    return ls_term_of_value(self, ls_emit_op(self, "batchnorm", options, inputs, LS_COUNT(inputs)));
}

static ls_term instance_norm(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0];
    x = ls_is_batched(x.dims)
            ? LS_COMPUTE(self, "instancenorm", LS_OPTIONS({"eps", .number = epsilon(self)}), x)
            : standardized(self, x, ls_axes_from(2, x.dims.rank));
    return channel_affine(self, x, of.in[1], of.in[2]);
}

static ls_term group_norm(ls_importer *self, ls_operands of) {
    const ls_option *options =
        LS_OPTIONS({"eps", .number = epsilon(self)},
                   {"groups", .number = ls_real_attribute(self, "num_groups", 0)});
    return channel_affine(self, LS_COMPUTE(self, "groupnorm", options, of.in[0]), of.in[1],
                          of.in[2]);
}

static ls_term layer_norm(ls_importer *self, ls_operands of) {
    ls_dims x = of.in[0].dims;
    int axis = ls_axis_of(self, ls_whole_attribute(self, "axis", -1), x.rank);
    if (ls_batch_axis(x) >= axis) return ls_decline_mixing(self);
    ls_dims rows = ls_with_sizes(self, (ls_dims){0}, x, 0, axis);
    ls_term y =
        ls_reshaped(self, of.in[0], ls_with_size(self, rows, ls_merged_size(x, axis, x.rank)));
    y = LS_COMPUTE(self, "layernorm", LS_OPTIONS({"eps", .number = epsilon(self)}), y);
    return affine(self, ls_reshaped(self, y, x), of.in[1], of.in[2]);
}

static ls_term rms_norm(ls_importer *self, ls_operands of) {
    ls_term x = of.in[0];
    int axis = ls_axis_of(self, ls_whole_attribute(self, "axis", -1), x.dims.rank);
    x = over_root(self, x, mean_square(self, x, ls_axes_from(axis, x.dims.rank)));
    return affine(self, x, of.in[1], (ls_term){0});
}

const ls_operator ls_norm_operators[] = {
    {LS_OPERATOR("BatchNormalization", batch_norm, 5, 5)},
    {LS_OPERATOR("GroupNormalization", group_norm, 3, 3)},
    {LS_OPERATOR("InstanceNormalization", instance_norm, 3, 3)},
    {LS_OPERATOR("LayerNormalization", layer_norm, 2, 3)},
    {LS_OPERATOR("RMSNormalization", rms_norm, 2, 2)},
    {0},
};
