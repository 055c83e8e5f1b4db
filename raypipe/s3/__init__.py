"""S3-compatible storage. The rest of raypipe works on local paths that stand in for its keys."""
