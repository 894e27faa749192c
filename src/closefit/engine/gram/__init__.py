"""The main route: the SVD from a Gram matrix, without the digits that squaring would lose.

It is kin to preconditioned Cholesky QR (Fan, Guo and Lin, 2021; Fukaya and others, 2020). A pilot
sample gives the preconditioner, and one pass the Gram matrix of the preconditioned columns. Its
pivoted Cholesky factor goes to a Jacobi SVD (Drmač and Veselić, 2008). Two things differ: only
the thin directions are preconditioned, and where their products would round too much, they are
formed by error-free splitting (Ozaki, Ogita, Oishi and Rump, 2012).
"""
