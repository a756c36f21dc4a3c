"""These utilities know nothing of rules. They handle cells, files, threads and languages."""
