"""Entity features: a history for each card, customer or device, and what is learned from it.

A second logistic regression reads that history, and adds to the logit of the first. The first never
sees any, so each can run over a whole batch, and the first alone stays calibrated.
"""
