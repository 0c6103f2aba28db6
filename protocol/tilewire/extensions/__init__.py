"""Families of tilewire's own design. No card reads them, and they register as a user's would."""
