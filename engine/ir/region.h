/* region.h: the parts of the arena, in one of which every value lies. */
#ifndef LS_IR_REGION_H
#define LS_IR_REGION_H

typedef enum {
    LS_IN_SCRATCH, /* what nodes compute, shared by values whose lifetimes do not meet */
    LS_IN_WEIGHTS,
    LS_IN_CONSTANTS,
    LS_IN_SUMS,
    LS_IN_MOMENTS,
    LS_IN_AVERAGES, /* of the running statistics, then of the optimizer's shard */
    LS_IN_TALLIES,  /* an ls_totals, then each batch norm's */
    LS_IN_BOUNDS,   /* the place of each tally, then the bound of each line */
    LS_IN_CODES,
    LS_IN_SQUARES,
    LS_IN_NORMS,
    LS_IN_VERDICT,
    LS_IN_CONTROL,
    LS_IN_SCALES,
    LS_IN_BLOCKS,
    LS_IN_INPUT_TABLE,
    LS_IN_LOSS_TABLE, /* class weights, or the targets' scales */
    LS_IN_HASHES,     /* of the two runs of an engine on trial */
    /* The micro-batch being run: */
    LS_IN_SAMPLES,
    LS_IN_IDS,
    LS_IN_TARGETS,
    LS_REGIONS
} ls_region;

#endif
