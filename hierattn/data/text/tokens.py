"""The reserved word ids, as in section 4.2.2 of Yan et al."""

NULL, START, END = 0, 1, 2
#: Only in a vocabulary built with `text.unknown`.
UNKNOWN = 3
