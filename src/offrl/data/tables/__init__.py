"""Tables whose columns the user names. This is the only part of `offrl.data` that needs pandas.

`files` opens one as batches of cells, `table` gathers the named columns, `series` puts the rows in order,
`steps` cuts them into transitions, and `assembly` joins several tables into a `Dataset`.
"""
