from tests.cli.conftest import folder_with_logs  # noqa: F401
