"""Conformance vectors: cases that any implementation, in any language, can be asked."""

from tilewire_conformance.testees import open_testee
from tilewire_conformance.vectors.case import VectorCase, VectorSource
from tilewire_conformance.vectors.cases import cases_for
from tilewire_conformance.vectors.claims import vector_claims
from tilewire_conformance.vectors.document import load_vectors, save_vectors
from tilewire_conformance.vectors.runner import CaseResult, VectorResult, run_case, run_cases
from tilewire_conformance.vectors.selection import load_suite

__all__ = [
    "CaseResult",
    "VectorCase",
    "VectorResult",
    "VectorSource",
    "cases_for",
    "load_suite",
    "load_vectors",
    "open_testee",
    "run_case",
    "run_cases",
    "save_vectors",
    "vector_claims",
]
