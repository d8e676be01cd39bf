"""Optimised numerical routines. Each is tested against a plain reference implementation."""
