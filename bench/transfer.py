"""Copies files to or from the benchmark's MinIO, and prints the seconds that it took.

Usage: transfer.py FROM TO      Either may be s3://bucket/prefix. A target's bucket is created.
"""

import os
import sys
import time

from pyarrow import fs

if __name__ == "__main__":
    s3 = fs.S3FileSystem(
        access_key=os.environ["AWS_ACCESS_KEY_ID"],
        secret_key=os.environ["AWS_SECRET_ACCESS_KEY"],
        region=os.environ["AWS_REGION"],
        endpoint_override=os.environ["AWS_ENDPOINT_URL"],
        allow_bucket_creation=True,
        allow_delayed_open=True,
    )
    systems = [s3 if path.startswith("s3://") else fs.LocalFileSystem() for path in sys.argv[1:]]
    source, target = (path.removeprefix("s3://") for path in sys.argv[1:])
    if systems[1] is s3:
        s3.create_dir(target.split("/")[0])
    started = time.perf_counter()
    fs.copy_files(source, target, source_filesystem=systems[0], destination_filesystem=systems[1])
    print(time.perf_counter() - started)
