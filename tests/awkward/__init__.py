"""Differential testing: random awkward problems, each judged by code that shares nothing with ours.

`cases` draws a problem from a seed, `rivals` and `existence` are the independent opinions, and
`judge` compares. To search a range of seeds, run `python -m awkward FIRST STOP` in tests/.
"""
