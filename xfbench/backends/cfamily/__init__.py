"""One printer for the languages of C's family. A `Dialect` says where they differ."""
