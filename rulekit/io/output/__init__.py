"""Every file is written through `guard.Guard`, which keeps it from destroying anyone's work.

The guard knows whether a file is still as rulekit wrote it, and `hand_work` tells whether the book
in such a file holds edits or approvals.
"""
