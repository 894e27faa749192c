"""Files, as people save them. Each format has its reader beside its writer."""
