/* evaluation_room.h: what a session's validation or eval measures, and the memory that it takes.
 * It follows from the model and the data alone, and not from the ranks. */
#ifndef LS_RUN_EVALUATION_ROOM_H
#define LS_RUN_EVALUATION_ROOM_H

#include "run/session.h"

enum { LS_MISTAKES = 12, LS_THUMBNAIL_SIDE = 112 };
/* At most, for what is counted of each output. */
enum { LS_BYTES_PER_CLASS = 64, LS_BYTES_PER_VALUE = 640 };

typedef struct {
    uint32_t metrics;        /* a bit for each ls_metric_kind that applies */
    int64_t confusion_cells; /* or 0 */
    struct {
        int64_t columns;          /* of a sample's answers, or 0 */
        int64_t held, held_yeses; /* of all samples' answers, at once */
    } auc;
    bool lists_mistakes;
    ls_shape thumbnail; /* zeros unless mistakes have pictures */
    int64_t shrink;     /* from a sample to that */
    int64_t bytes;
} ls_evaluation_room;

/* Zeros if it has no data to infer from. */
ls_evaluation_room ls_evaluation_room_of(const ls_session *session);

#endif
