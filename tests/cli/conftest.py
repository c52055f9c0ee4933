from tests.support.file_jobs import kedi_map  # noqa: F401
