"""Files on servers: the one way in for https:// and s3://."""
