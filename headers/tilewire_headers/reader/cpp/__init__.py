"""Read a C++ header by restating it as C declarations that mean the same.

There is no C++ parser here. The tokens are cut at semicolons and braces to find names, and the C++
compiler gives each name's value or layout. A declaration that cannot be restated is "held": it is
compared by its text alone, and never proved.
"""
