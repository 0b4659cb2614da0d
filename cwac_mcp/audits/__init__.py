"""PageAuditor, and one module or package for each audit."""
