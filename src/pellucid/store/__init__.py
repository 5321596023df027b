"""What Pellucid keeps: the catalog, blobs and jobs. No other code knows a Redis key."""
