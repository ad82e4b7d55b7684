"""Sharing arrays with other libraries."""
