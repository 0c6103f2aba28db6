"""Draft a schema from a C header's word indices, shifts and masks, or from one of its structs."""
