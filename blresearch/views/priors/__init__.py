"""Benchmarks, which `Hold` holds, and the prior that is reverse-optimised from one."""
