"""`ser adapt`: a saved model fitted to new recordings, with labels or without."""
