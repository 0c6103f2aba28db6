"""The `gemm` extension. Its oracle is the matrix product's."""
