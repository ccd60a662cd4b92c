"""Any system that translates, as one kind of object: to load, to stream through and to export."""
