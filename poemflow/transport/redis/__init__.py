"""The shared base in Redis: one stream of entries for each bundle."""
