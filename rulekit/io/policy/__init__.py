"""Reading written rules. docs/policy.md describes the language and the files.

`files` reads a policy's rules as text. `tokens` and `parser` turn a rule's text into conditions,
with the help of `logic`, which has AND, OR and NOT. `text/written.py` writes them back.
"""
