"""tilewire beside its peers. Run `make bench`."""
