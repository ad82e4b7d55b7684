"""Devices, their streams and their memory pools."""
