"""C and Rust, written from a family's schema."""

from tilewire_headers.generate.bindings import generated_header
from tilewire_headers.generate.c import c_header, c_header_name
from tilewire_headers.generate.rust import rust_crate, rust_module

__all__ = ["c_header", "c_header_name", "generated_header", "rust_crate", "rust_module"]
