"""Finding the release, commit or setting at which a benchmark changed."""
