"""Seeded random programs without races, checked in value and gradient.

Run many with: python -m random_programs --help, in tests/python.
"""
