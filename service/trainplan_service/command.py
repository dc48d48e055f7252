"""The service's part in the `trainplan` command. Each method imports only what it needs, to keep the start quick."""

from google.protobuf.message import Message

from trainplan import cli


class Service:
    """The client's `LocalService`. pyproject.toml registers it as an entry point."""

    def serve(self, arguments: list[str]) -> int:
        from trainplan_service.serve import serve

        return serve(arguments)

    def answer(self, method: str, request: Message, catalog_paths: list[str]) -> Message:
        from trainplan_service.server.catalog_files import load_catalog
        from trainplan_service.server.dispatch import Dispatcher

        return Dispatcher(load_catalog(catalog_paths)).call(method, request)


def main() -> int:
    return cli.run_program(Service())
