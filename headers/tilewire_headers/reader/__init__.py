"""Read a C or C++ header as the user's own compiler sees it.

`read_header` runs the preprocessor (`preprocess`), cuts its output into declarations
(`declarations`), and asks the compiler for every value, size and offset (`unit`, `scope`).
pycparser supplies only the syntax. C++ is first restated as C (`cpp`).
"""

from tilewire_headers.reader.header import CHeader, read_header
from tilewire_headers.toolchain.compiler import Options

__all__ = ["CHeader", "Options", "read_header"]
