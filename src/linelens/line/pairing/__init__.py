"""Decides which pictures show which part.

Where it cannot be sure which part a picture shows, or that it saw them all, the part is a `fault`.
Nothing here reads a clock, waits or locks: the handshake passes the time in, under its own lock.
"""
