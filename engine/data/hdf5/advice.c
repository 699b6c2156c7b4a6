/* advice.c: what is wrong with the way that a dataset is stored, and the command that mends it. */
#include <inttypes.h>
#include <string.h>

#include "data/loader/order.h"
#include "data/quote.h"
#include "data/volume/bricks.h"

#define LARGE_BLOCK (32 * LS_MIB)
#define SMALL_CHUNK 256

static void append_command(char *text, size_t size, const ls_dataset *dataset) {
    const ls_data_settings *settings = dataset->settings;
    ls_append(text, size, "; mend it with: lockstep pack");
    for (int i = 0; i < dataset->files.count; i++) {
        ls_append(text, size, " %s", *dataset->files.items[i] == '-' ? "./" : "");
        ls_append_for_shell(text, size, dataset->files.items[i]);
    }
    const char *const words[][2] = {
        {" --labels ", dataset->label_files.count ? *dataset->label_files.items : NULL},
        {" inputs=", settings->inputs},
        {" labels=", settings->labels},
        {" unwritten=", settings->unwritten == LS_UNWRITTEN_FILL ? "fill" : NULL}};
    for (int i = 0; i < LS_COUNT(words); i++) {
        if (!words[i][1]) continue;
        ls_append(text, size, "%s", words[i][0]);
        ls_append_for_shell(text, size, words[i][1]);
    }
    ls_append(text, size, " --out packed.h5 --shuffle");
}

static int64_t blocks_that_mix(const ls_dataset *dataset) {
    return ls_min(4 * dataset->class_count, 128);
}

static bool find_poor_mixing(char *text, size_t size, const ls_dataset *dataset,
                             const ls_order *order) {
    if (!order->request.training || !dataset->sorted) return false;
    const char *path = dataset->catalog.parts->location.path;
    if (!order->shuffled) {
        ls_append(text, size, "%s is sorted by class and shuffle is off, which trains badly", path);
        return true;
    }
    if (!order->mixed || order->windows == 1 || order->most_blocks >= blocks_that_mix(dataset))
        return false;
    ls_append(text, size,
              "%s is sorted by class, and a shuffle_buffer of %s holds only %s of %s, so batches "
              "will be poorly mixed",
              path, ls_bytes_text(order->request.shuffle_buffer).text,
              ls_counted(order->most_blocks, "block").text,
              ls_counted(order->block_rows, "row").text);
    return true;
}

static bool find_slowness(char *text, size_t size, const ls_part *part, const ls_order *order) {
    if (ls_part_is_encoded(part)) return false;
    const ls_array_facts *inputs = &part->contents->inputs;
    ls_row_form row = ls_array_row_form(inputs);
    const char *path = part->location.path;
    ls_phrase chunks = ls_sizes_text(inputs->chunk, inputs->rank);
    int64_t block = ls_times(part->block_rows, ls_row_bytes(&row));
    int64_t chunk = ls_array_chunk_bytes(inputs);
    if (chunk && block >= LARGE_BLOCK && part->block_rows > 1)
        ls_append(text, size, "%s has chunks of %s, so a rank must read and hold %s at a time",
                  path, chunks.text, ls_bytes_text(block).text);
    else if (order->resident || ls_times(part->rows, ls_row_bytes(&row)) < LARGE_BLOCK)
        return false;
    else if (inputs->apart)
        ls_append(text, size, "%s stores its samples one by one, which is slow to read", path);
    else if (chunk && chunk < SMALL_CHUNK)
        ls_append(text, size, "%s has chunks of %s, only %s each, which are slow to read", path,
                  chunks.text, ls_bytes_text(chunk).text);
    else if (inputs->samples_last && !chunk)
        ls_append(text, size, "%s has its samples along the last axis, which is slow to read",
                  path);
    else if (inputs->filtered && order->mixed)
        ls_append(text, size,
                  "%s is compressed and larger than shuffle_buffer, so every epoch will "
                  "decompress it, which may slow a fast model",
                  path);
    return *text;
}

bool ls_loader_advice(char *advice, size_t size, const ls_dataset *dataset,
                      const ls_loader_request *request) {
    *advice = '\0';
    if (!dataset) return false;
    if (dataset->volumes)
        return request->training && ls_window_reader_advice(advice, size, dataset);
    ls_order order = ls_order_for(dataset, NULL, request, 1);
    bool found = find_poor_mixing(advice, size, dataset, &order);
    for (int64_t i = 0; i < dataset->catalog.count && !found; i++)
        found = find_slowness(advice, size, ls_part_at(&dataset->catalog, i), &order);
    if (found) append_command(advice, size, dataset);
    return found;
}

bool ls_layout_caution(char *advice, size_t size, const ls_dataset *dataset) {
    const ls_catalog *catalog = &dataset->catalog;
    const ls_contents *contents = catalog->parts->contents;
    int64_t sample = ls_sample_bytes(&dataset->facts.form), whole = ls_times(catalog->rows, sample);
    int64_t mixing = ls_times(blocks_that_mix(dataset) * catalog->block_rows, sample);
    bool compressed = contents && contents->inputs.filtered && whole > LS_MIB;
    bool sorted = dataset->sorted && catalog->block_rows > 1 && whole > LS_MIB;
    *advice = '\0';
    if (compressed)
        ls_append(advice, size, "compressed, so it is slow unless shuffle_buffer holds all %s",
                  ls_bytes_text(whole).text);
    if (sorted)
        ls_append(advice, size, "%ssorted, so it is poorly mixed with a shuffle_buffer under %s",
                  compressed ? "; " : "", ls_bytes_text(ls_min(mixing, whole)).text);
    if (*advice) append_command(advice, size, dataset);
    return *advice;
}
