/* sequence_cases.h: what cases and trials need for the kernels that go along a sequence. */
#ifndef LS_TESTS_KERNELS_SEQUENCE_CASES_H
#define LS_TESTS_KERNELS_SEQUENCE_CASES_H

#include "tests/kernels/trial.h"

ls_kernel_desc random_sequence_desc(ls_kernel_kind kind, bool large, dice *random);
/* Finishes a trial whose real numbers are filled in. */
void fill_sequences(trial *subject, dice *random);
/* Gives an LSTM's gradient the GATES that this back end's forward kernel makes; with NULL, the
 * reference's. */
void note_gates(trial *gradient, rig *bench);

#endif
