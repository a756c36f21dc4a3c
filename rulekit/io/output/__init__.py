"""Every file is written through `guard.Guard`, which keeps it from destroying anyone's work.

`changes` tells whether a file is still as rulekit wrote it. It asks `tables` of the formats that
can hold no mark, and `format_1` of files from before there were marks.
"""
