"""Logs that are larger than memory.

`dividing` cuts their files into stretches of whole episodes, each of which reads as a small file would.
`scanning` reads them all once, and `windows` puts some of them together again.
"""
