"""Reading and writing files, as people save them.

`table.read` is the entrance. `opening` picks a `Reader` for each file by its first bytes, and
`file_source` joins the readers into one source. `export` writes a result's output for each row.
"""
