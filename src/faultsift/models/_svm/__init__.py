"""The compiled SVM solver (`smo`), its data structures, and its Python driver (`dual`)."""
