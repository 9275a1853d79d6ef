"""Fused loops on Numba.

A measure runs once on stand-ins for one sample (`graph`), with the loop spelling of each primitive
(`primitives`, `maths`, `rows`). What it did is then written out as one loop (`emit`, `kernel`).
"""
