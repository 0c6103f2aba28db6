"""`tilewire check`: compare headers' constants, structs and functions with the schemas.

`run` drives it. `contracts` says what each file must hold, and `reading` reads the file under each
configuration. The other modules each make one kind of row of the report.
"""
