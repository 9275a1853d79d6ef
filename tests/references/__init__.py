"""What each metric and loss must give, from its definition, in float64 NumPy.

Nothing here imports the library. A reference takes the whole stream at once, as
`(y, p, w, **options)`, where `w` lines up with the leading axes.
"""
