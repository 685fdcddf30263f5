"""Read files, directories and archives into tables of cells."""
