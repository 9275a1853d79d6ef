"""Evaluating a loss in the library of its tensors, so that gradients can flow.

The arguments become a `Batch` (batch.py). Each kind of loss turns that into `Terms`, one value per
sample (formulas.py, user.py, overlap.py, circle.py, ctc.py), always through `masked_terms`
(masking.py). The terms are then weighted and reduced (terms.py).
"""
