/* general_cases.h: descriptors and inputs for the general kernels. */
#ifndef LS_TESTS_KERNELS_GENERAL_CASES_H
#define LS_TESTS_KERNELS_GENERAL_CASES_H

#include "tests/kernels/trial.h"

ls_kernel_desc random_general_desc(ls_kernel_kind kind, bool large, dice *random);
/* Narrow types become that of the precision, as cases are rolled before it is known. */
void settle_general_types(ls_kernel_desc *desc);
void fill_gather_table(trial *subject, dice *random);

#endif
