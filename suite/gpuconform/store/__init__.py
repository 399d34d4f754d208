"""The results store: three parquet datasets, partitioned by run."""
