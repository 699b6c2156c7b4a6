/* mistakes.h: the wrong answers with the highest losses, and small pictures of their samples. */
#ifndef LS_EVAL_MISTAKES_H
#define LS_EVAL_MISTAKES_H

#include "kernels/pixel_loss.h"
#include "run/evaluation_room.h"

typedef struct {
    int64_t badness; /* orders by loss and then by sample; 0 for an empty place */
    int64_t sample;
    int64_t output; /* the class that was answered, or the output that is furthest off */
    float answer;   /* that output's probability or value */
    double truth;   /* the right class, or that output's target */
} ls_mistake;

typedef struct {
    ls_mistake items[LS_MISTAKES];
    uint8_t *pictures; /* with their channels last */
} ls_mistake_list;

typedef struct {
    const ls_evaluation_room *room;
    const ls_sample_form *form;
    ls_mistake_list own;   /* in no order */
    ls_mistake_list worst; /* of all ranks, the worst first */
} ls_mistakes;

int ls_mistakes_open(ls_mistakes *mistakes, const ls_evaluation_room *room,
                     const ls_sample_form *form, ls_pool *pool, ls_error *err);
/* For one wrong sample, whose scores have become answers. `input` is as the loader gave it. */
void ls_mistakes_offer(ls_mistakes *mistakes, const ls_scored_pixels *answered, int64_t sample,
                       double loss, const void *input);
/* Collective. Fills `worst`, and empties `own`. */
int ls_mistakes_gather(ls_mistakes *mistakes, ls_comm *comm, ls_error *err);

static inline uint8_t *ls_picture_of(const ls_mistakes *mistakes, const ls_mistake_list *list,
                                     const ls_mistake *item) {
    return list->pictures + (item - list->items) * ls_sample_elements(mistakes->room->thumbnail);
}

#endif
